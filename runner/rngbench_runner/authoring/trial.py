"""Plays an image on two tiny boards, through the code of a real episode, and keeps nothing."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from rngbench_game.games import load_game
from rngbench_game.panel import Panel
from rngbench_game.records import Interaction
from rngbench_runner.episode.job import Job
from rngbench_runner.episode.journal import Entry, Journal, Staged
from rngbench_runner.episode.request import Request, make_job, optional_path
from rngbench_runner.files import write_json
from rngbench_runner.fleet import Fleet, PanelEntry, TaskEntry, load_fleet

# Two games at once show up a policy that mixes its streams.
SEEDS = (0, 1)
CAP = 10
SIDES = range(3, 27)
# A policy that never listens or answers should not hold its author for the panel's five minutes.
PATIENCE_SECONDS = 60.0


class Trial(Journal):
    """A journal that stores nothing, and notes how long after the policy's start each reply came."""

    def __init__(self, job: Job, panel: Panel, request: Request) -> None:
        super().__init__(job, [], store=lambda _line: None)
        # What `eval` would play, given the same options.
        self.full_panel = replace(panel, limits=replace(panel.limits, **request.limits))
        self.full_concurrency = min(request.concurrency or len(panel.tasks), len(panel.tasks))
        self.arrivals: list[float] = []
        self._started = time.monotonic()

    def add(self, entry: Entry) -> None:
        super().add(entry)
        if isinstance(entry, Staged):
            self._started, self.arrivals = time.monotonic(), []
        elif isinstance(entry, Interaction):
            self.arrivals.append(time.monotonic() - self._started)

    @property
    def interactions(self) -> list[Interaction]:
        return [step for record in self.referee.tasks.values() for step in record.interactions]

    @property
    def seconds_between_replies(self) -> float:
        """Over all games together, start-up aside."""
        return (self.arrivals[-1] - self.arrivals[0]) / max(len(self.arrivals) - 1, 1) if self.arrivals else 0


def run_trial(request: Request, play: Callable[[Journal], None]) -> Trial:
    entry = load_fleet(optional_path(request.fleet)).panel(request.panel)
    job = _tiny_job(request, entry)
    if job.model is not None and job.submission.refusal is None:
        from rngbench_runner.gateway.endpoint import preflight

        preflight(job.model, job.setup)
    trial = Trial(job, entry.definition(), request)
    play(trial)
    return trial


def _tiny_job(request: Request, entry: PanelEntry) -> Job:
    side, limits = _smallest_side(entry.game), entry.definition().limits
    tiny = replace(
        entry,
        tasks=[TaskEntry(side, side, seed, cap=CAP) for seed in SEEDS],
        limits=replace(
            limits,
            startup_timeout=min(limits.startup_timeout, PATIENCE_SECONDS),
            reply_timeout=min(limits.reply_timeout, PATIENCE_SECONDS),
        ),
    )
    with tempfile.TemporaryDirectory() as folder:
        write_json(fleet := Path(folder, "fleet.json"), Fleet([tiny]))
        return make_job(replace(request, fleet=str(fleet)), out=Path(folder))


def _smallest_side(game: str) -> int:
    for side in SIDES:
        with suppress(ValueError):
            load_game(game).board(side, side, SEEDS[0])
            return side
    raise NotImplementedError(f"{game} has no small square board")
