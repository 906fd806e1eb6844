"""Both engines against the figures recorded from upstream, and against each other."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rngbench_game.games.matching_pairs import roster
from rngbench_game.games.matching_pairs.board import Grid, cell_name, deal
from rngbench_game.games.matching_pairs.parser import read_cell
from rngbench_game.upstream import import_upstream
from tests.support.cli import ROOT
from tests.support.play import one_task, play, scripted

FIGURES = json.loads((ROOT / "tests/data/matching_pairs.json").read_text(encoding="utf-8"))
PIECES = [
    "Action",
    "action",
    "ACTİON",
    "act\u0131on",
    ":",
    "*",
    "**",
    " ",
    "\n",
    "\u2003",
    "\x1c",
    "\u017f",
    "\u212a",
]
PIECES += ["a", "b", "A", "B", "z", "Z", "aA", "1", "<think>", "</think>", "<THINK>", "Action:", "é"]
noise = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)
flips = st.builds("Action: {}{}".format, st.sampled_from("abc"), st.sampled_from("ABCDE"))


def index_of(name, cols):
    return (ord(name[0]) - ord("a")) * cols + ord(name[1]) - ord("A")


@pytest.mark.parametrize("figure", FIGURES["boards"], ids=lambda f: f"{f['rows']}x{f['cols']}-{f['seed']}")
def test_deal_and_perfect_memory(figure, source):
    shape = figure["rows"], figure["cols"], figure["seed"]
    assert deal(*shape) == " ".join(figure["cards"]).split()
    (task,) = play(one_task("matching-pairs", *shape), roster.perfect_memory, source).summary()["tasks"]
    assert task["metrics"]["response_count"] == figure["perfect_memory_responses"]
    assert task["metrics"]["matched_pair_fraction"] == 1


@pytest.mark.parametrize("view", FIGURES["views"])
def test_grid(view):
    grid = Grid(deal(view["rows"], view["cols"], view["seed"]), view["cols"])
    for name in view["removed"]:
        grid.remove(index_of(name, view["cols"]))
    assert (
        grid.text(*(index_of(name, view["cols"]) for name in view["face_up"])) == f"```\n{view['text']}\n```"
    )


def test_parser_figures(source):
    for reply, expected in FIGURES["parser"]:
        (record,) = play(
            one_task("matching-pairs", 8, 10, 0, cap=1), scripted([reply]), source
        ).tasks.values()
        assert record.interactions[0].event["cell"] == expected, reply


@pytest.mark.parametrize("figure", FIGURES["games"], ids=range(len(FIGURES["games"])))
def test_recorded_game(figure, source):
    panel = one_task("matching-pairs", figure["rows"], figure["cols"], figure["seed"], figure["response_cap"])
    (record,) = play(panel, scripted(step[0] for step in figure["steps"]), source).tasks.values()
    played = [
        [step.reply.text, *step.event.values(), len(record.prompt(step.index))]
        for step in record.interactions
    ]
    assert played == figure["steps"]
    result = record.metrics | {"rounds_played": record.play.round, "cleared": record.play.cleared}
    assert {name: result[name] for name in figure["result"]} == figure["result"]
    assert ("responses_per_matched_pair" in result) == (result["matched_pairs"] > 0)
    if source:
        assert record.hasher.full_digest() == figure["native_last_prompt_sha256"]


@settings(max_examples=60)
@given(st.lists(st.one_of(flips, flips, noise), min_size=1, max_size=40), st.integers(0, 2**128 - 1))
def test_the_engines_agree_on_random_replies(upstream, replies, seed):
    panel = one_task("matching-pairs", 2, 4, seed, cap=len(replies))
    ours, theirs = (play(panel, scripted(replies), source) for source in (None, upstream))
    assert ours.summary() == theirs.summary()
    steps = [
        [(step.event, [message.role for message in step.messages]) for step in record.interactions]
        for referee in (ours, theirs)
        for record in referee.tasks.values()
    ]
    assert steps[0] == steps[1]


@settings(max_examples=1500)
@given(noise)
def test_the_parser_agrees_with_upstream(upstream, reply):
    theirs = import_upstream(upstream / "1_matching_pairs_new", "common.parsing").parse_coord(reply, 8, 10)
    assert read_cell(reply, 8, 10) == (theirs and theirs[0] * 10 + theirs[1])


@pytest.mark.parametrize(
    ("reply", "cell"),
    [
        ("action: aB", 1),
        (" ACT\u0130ON: aB", 1),
        ("reaction: aB", None),
        ("reaction: aB, action: aC", 2),
        ("action:action: aB", None),  # the colon belongs to the first marker, so there is no second
    ],
)
def test_a_marker_begins_the_reply_or_follows_a_non_letter(reply, cell):
    assert read_cell(reply, 8, 10) == cell


@given(noise, st.integers(0, 79))
def test_the_last_action_wins(thought, cell):
    thought = re.sub("</?think>", "", thought)
    assert read_cell(f"{thought}\nAction: {cell_name(cell, 10)}", 8, 10) == cell


@pytest.mark.parametrize("unit", [" ", "*", "<think>", "action*", "action "])
def test_the_parser_gets_through_text_that_would_stall_a_quadratic_one(unit):
    assert read_cell("Action:" + unit * 1_000_000, 8, 10) is None
