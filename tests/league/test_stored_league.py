"""A league as its first release stored it. It must open in every later one: never regenerate these files."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from rngbench_runner.episode.job import Submission
from rngbench_runner.episode.request import Request, make_job
from rngbench_runner.league.config import read_league
from rngbench_runner.league.lineup import slot_of
from rngbench_runner.league.state import read_state
from rngbench_runner.league.verify import verify_leaderboard
from rngbench_runner.sealing.keys import trusted_key
from rngbench_runner.sealing.run import verify_run
from tests.support.cli import ROOT

STORED = ROOT / "tests/data/formats/league-1"
COMMITMENT = (STORED / "commitment.txt").read_text().strip()
KEY = trusted_key(STORED / "operator.pem")


@pytest.mark.parametrize("folder", ["before-reveal", "revealed"])
def test_its_leaderboards_verify(folder):
    board = verify_leaderboard(STORED / folder, KEY, published=COMMITMENT)
    assert [(row["name"], row["status"], row.get("rank")) for row in board["rows"]] == [
        ("Zoë", "completed", 1),
        ("missing", "failed", None),
        ("reference/random", "completed", 1),
    ]


def test_its_state_opens_with_the_same_commitment():
    state = read_state(STORED)
    assert state.lineup.commitment == COMMITMENT
    assert (len(state.finished), state.revealed) == (3, True)


def test_its_entries_keep_their_keys_and_so_are_not_played_again():
    entry = read_league(STORED / "league.toml").entry[0]
    attempt = read_state(STORED).lineup.entries[entry.name][-1]
    slot = attempt.slots["small"]
    run = verify_run(STORED / "revealed/runs" / slot.run, KEY)
    job = replace(
        make_job(Request(), Path("out")),
        setup=run.referee.setup,
        limits=replace(run.facts.panel.limits, **entry.limits),
        submission=Submission(image_id=attempt.image_id),
    )
    assert slot_of(job) == slot
