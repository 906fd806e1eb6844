"""The referee refuses whatever the rules do not reproduce, and the replay keeps all the rest."""

import gzip
import hashlib
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rngbench_game.errors import EpisodeFailed, VerificationError
from rngbench_game.games.matching_pairs.roster import unruly
from rngbench_game.records import Message, Reply, TaskResult
from rngbench_game.referee import Referee
from rngbench_game.replay import read_replay, write_replay
from tests.support.play import one_task, play, scripted


def packed(referee):
    write_replay(referee, file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def game(source):
    referee = play(one_task("matching-pairs", 4, 4, 7, cap=6), unruly, source)
    (record,) = referee.tasks.values()
    return Referee(referee.setup), record


def with_last_message(step, change):
    return replace(step, messages=[*step.messages[:-1], Message("user", change(step.messages[-1].content))])


@pytest.mark.parametrize(
    ("forge", "complaint"),
    [
        (lambda s: replace(s, event=s.event | {"face": "Z"}), "the rules give the event"),
        (lambda s: replace(s, event=s.event | {"round": True}), "the rules give the event"),
        (lambda s: replace(s, reply=Reply("nothing")), "the rules give the event"),
        (lambda s: replace(s, index=1), "numbered"),
        (lambda s: replace(s, task="other"), "unknown"),
        (lambda s: replace(s, prompt_hash="0" * 32), "hash"),
        (lambda s: replace(s, messages=s.messages[1:]), "prompt is not"),
        (lambda s: with_last_message(s, lambda text: text.replace("[*]", "[1]", 1)), "prompt is not"),
        (lambda s: TaskResult(s.task, {}), "before the game's end"),
    ],
)
def test_a_forged_event_is_the_games_fault(game, forge, complaint):
    referee, record = game
    with pytest.raises(EpisodeFailed, match=complaint) as caught:
        referee.accept(forge(record.interactions[0]))
    assert caught.value.failure.blame == "game"


def test_the_cap_and_the_score_are_enforced(game):
    referee, record = game
    for step in record.interactions:
        referee.accept(step)
    with pytest.raises(EpisodeFailed, match="cap was reached"):
        referee.accept(replace(record.interactions[-1], index=6))
    with pytest.raises(EpisodeFailed, match="the rules give the metrics"):
        referee.accept(TaskResult(record.task.id, record.metrics | {"matched_pair_fraction": 1.0}))


def test_a_prompt_hash_is_as_documented(game):
    _, record = game
    for step in record.interactions:
        pairs = [[message.role, message.content] for message in record.prompt(step.index)]
        text = json.dumps(pairs, ensure_ascii=False, separators=(",", ":"))
        assert step.prompt_hash == hashlib.sha256(text.encode()).hexdigest()[:32]


@settings(max_examples=50)
@given(
    st.lists(st.one_of(st.text(), st.just("...")), min_size=3), st.sampled_from(["matching-pairs", "maze"])
)
def test_any_replies_survive_the_replay(replies, name):
    side = 3 if name == "maze" else 2
    referee = play(one_task(name, side, side, 0, cap=3), scripted(replies * 3))
    reread = read_replay(io.BytesIO(packed(referee)))
    assert [r.interactions for r in reread.tasks.values()] == [r.interactions for r in referee.tasks.values()]
    assert packed(reread) == packed(referee)


SAMPLE = gzip.decompress(packed(play(one_task("matching-pairs", 2, 2, 0), unruly)))


@settings(max_examples=400)
@given(
    st.integers(0, len(SAMPLE) - 1),
    st.integers(0, 30),
    st.binary(max_size=3) | st.sampled_from([b"-1", b"null"]),
)
def test_a_damaged_replay_is_refused_or_means_the_same(position, cut, inserted):
    damaged = SAMPLE[:position] + inserted + SAMPLE[position + cut :]
    try:
        summary = read_replay(io.BytesIO(gzip.compress(damaged))).summary()
    except VerificationError:
        return
    assert summary == read_replay(io.BytesIO(gzip.compress(SAMPLE))).summary()
