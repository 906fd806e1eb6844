"""Both engines against the figures recorded from upstream, and against each other."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rngbench_game.errors import EpisodeFailed, failed
from rngbench_game.games import load_game
from rngbench_game.games.maze.parser import ACTIONS, read_action
from rngbench_game.records import Reply
from rngbench_game.upstream import import_upstream
from tests.support.cli import ROOT
from tests.support.play import one_task, play, scripted

FIGURES = json.loads((ROOT / "tests/data/maze.json").read_text(encoding="utf-8"))
PIECES = ["Action", "action", ":", " ", "\n", "_", "move", "forward", "turn", "left", "right", "rotate", "İ"]
PIECES += ["advance", "<think>", "</THINK>", "<reasoning>", "</reasoning>", "é", "1", "turn_left", "\u2003"]
noise = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@pytest.mark.parametrize("figure", FIGURES["mazes"], ids=lambda f: f"{f['size']}-{f['seed']}")
def test_maze(figure, source):
    game, shape = load_game("maze"), (figure["size"], figure["size"], figure["seed"])
    assert game.board(*shape) == figure["grid"]
    assert game.default_cap(*shape) == figure["step_cap"]
    (task,) = play(one_task("maze", *shape, cap=1), scripted(["turn_left"]), source).summary()["tasks"]
    assert task["metrics"]["optimal_steps"] == figure["optimal_steps"]


def test_parser_figures(source):
    for reply, expected in FIGURES["parser"]:
        (record,) = play(
            one_task("maze", 3, 3, 0, cap=1), scripted([reply, "turn_left"]), source
        ).tasks.values()
        assert record.interactions[0].event.get("action") == expected, reply


@pytest.mark.parametrize("figure", FIGURES["games"], ids=range(len(FIGURES["games"])))
def test_recorded_game(figure, source):
    panel = one_task("maze", figure["size"], figure["size"], figure["seed"], figure["step_cap"])
    (record,) = play(
        panel, scripted(reply for step in figure["steps"] for reply in step[0]), source
    ).tasks.values()
    played, attempts = [], []
    for step in record.interactions:
        attempts.append(step)
        if "action" in (event := step.event):
            outcome = [event["action"], event["fallback"], event["outcome"] != "wall_bump"]
            sizes = [len(record.prompt(attempt.index)) for attempt in attempts]
            played.append(
                [[a.reply.text for a in attempts], *outcome, event["position"], event["facing"], sizes]
            )
            attempts = []
    assert played == figure["steps"]
    result = record.metrics | {
        "cells_explored": round(record.metrics["exploration_rate"] * figure["size"] ** 2),
        "turns": sum(step.event["outcome"] == "turned" for step in record.interactions),
    }
    assert {name: result[name] for name in figure["result"]} == figure["result"]
    assert ("path_efficiency" in result) == result["reached_goal"]
    if source:
        assert record.hasher.full_digest() == figure["native_last_prompt_sha256"]


@settings(max_examples=40)
@given(
    st.lists(st.one_of(st.sampled_from(ACTIONS), noise), min_size=1, max_size=20),
    st.sampled_from([3, 5, 7, 15]),
    st.integers(0, 2**128 - 1),
)
def test_the_engines_agree_on_random_replies(upstream, replies, size, seed):
    panel = one_task("maze", size, size, seed, cap=20)
    ours, theirs = (play(panel, scripted(replies * 60), source) for source in (None, upstream))
    assert ours.summary() == theirs.summary()


@settings(max_examples=1500)
@given(noise)
def test_the_parser_agrees_with_upstream(upstream, reply):
    assert read_action(reply) == import_upstream(upstream / "2_3d_maze", "game").parse_action(reply, "v5")


def test_an_error_that_says_400_fails_the_episode_and_drops_no_history(source):
    prompt_sizes = []

    def generate(messages, params):
        prompt_sizes.append(len(messages))
        if len(prompt_sizes) == 5:
            raise failed("policy_error", "400 BadRequest invalid_prompt")
        return "turn_left"

    with pytest.raises(EpisodeFailed, match="400 BadRequest") as caught:
        play(one_task("maze", 5, 5, 0), generate, source)
    assert caught.value.failure.blame == "policy"
    assert prompt_sizes == [2, 4, 6, 8, 10]


def test_reasoning_is_recorded_and_never_played(source):
    referee = play(
        one_task("maze", 5, 5, 0, cap=1), lambda *_: Reply("", reasoning="Action: turn_left"), source
    )
    (record,) = referee.tasks.values()
    assert record.metrics["random_fallbacks"] == 1
    assert record.interactions[0].reply.reasoning == "Action: turn_left"


@pytest.mark.parametrize("recorded", [{"outcome": "parse_failure"}, {"action": "move_forward"}])
def test_a_reply_that_pythons_read_differently_follows_the_games_reading(recorded):
    game = load_game("maze")
    task = game.task("t", 5, 5, 0)
    letter_since_unicode_15 = "\U0001e4d0"
    event = game.start(task).answer(f"forward{letter_since_unicode_15}", recorded)
    assert event.get("action") == recorded.get("action")
    assert game.start(task).answer("é turn_left 🙂", recorded)["action"] == "turn_left"


@pytest.mark.parametrize("unit", [" ", "<think>", "<reasoning>", "turn "])
def test_the_parser_gets_through_text_that_would_stall_a_quadratic_one(unit):
    assert read_action("Action: turn" + unit * 500_000) is None
