"""Plays the episodes that a league lacks, each into its own sealed run."""

import shutil
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Protocol

from rngbench_game.errors import RngbenchError
from rngbench_runner.episode.evaluate import evaluate
from rngbench_runner.episode.job import Job
from rngbench_runner.episode.journal import TAINTING_CODES, Journal
from rngbench_runner.episode.partial import partial_of
from rngbench_runner.episode.play import play_episode
from rngbench_runner.league.capacity import Resources, fit_together, needs
from rngbench_runner.league.config import about
from rngbench_runner.league.jobs import Episode
from rngbench_runner.league.outcome import stored_run
from rngbench_runner.league.state import LeagueFolder
from rngbench_runner.log import log
from rngbench_runner.sandbox.engine import info
from rngbench_runner.sealing.envelope import SEAL, file_digest

# Each holds a thread and a few open files here, even while it waits for a Ray node.
MAX_JOBS = 128


class Venue(Protocol):
    """Where episodes are played."""

    def needs(self, job: Job) -> Resources:
        """Raise UsageError if the job can never be played here."""

    def has_room(self, jobs: Sequence[Job]) -> bool: ...

    def play(self, journal: Journal, out: Path, stop: threading.Event) -> None: ...


class ThisHost:
    def __init__(self) -> None:
        # The engine does not deal GPUs out, so they count as one thing that one job has at a time.
        self._host = Resources(info()["NCPU"], info()["MemTotal"], gpus=1)

    def needs(self, job: Job) -> Resources:
        return needs(job, [self._host], gpus=1 if job.surroundings.gpus else 0)

    def has_room(self, jobs: Sequence[Job]) -> bool:
        return fit_together([self.needs(job) for job in jobs], self._host)

    def play(self, journal: Journal, out: Path, stop: threading.Event) -> None:
        play_episode(journal, stop)


def play_missing(folder: LeagueFolder, episodes: dict[str, Episode], venue: Venue, jobs: int) -> None:
    """Whatever fits starts, in order, so a slow or large job holds up none that fit beside it."""
    waiting, stop = dict(episodes), threading.Event()
    running: dict[Future[None], Job] = {}
    with ThreadPoolExecutor(jobs) as pool:
        try:
            while waiting or running:
                for run, episode in list(waiting.items()):
                    if len(running) < jobs and venue.has_room([*running.values(), episode.job]):
                        running[pool.submit(_play, folder, run, waiting.pop(run), venue, stop)] = episode.job
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    del running[future]
                    future.result()
        finally:
            stop.set()


def _play(folder: LeagueFolder, run: str, episode: Episode, venue: Venue, stop: threading.Event) -> None:
    name, request, job = episode
    out, place = folder.run_folder(run), {"entry": name, "panel": job.panel_name}
    try:
        # A sealed run that is not marked as finished is from a crash, or is to be continued.
        earlier = stored_run(folder, run)
        results = earlier.results if earlier else None
        if results is None or not _stands(results, job):
            folder.discard(run)
            log("starting", "info", **place)
            with about(f"Entry {name!r}"):
                results = evaluate(job, request, out, lambda journal: venue.play(journal, out, stop))
    except RngbenchError as error:
        log("not played", "error", **place, reason=str(error))
        return
    if _stands(results, job):
        shutil.rmtree(partial_of(out), ignore_errors=True)
        folder.mark_finished(run, file_digest(out / SEAL))
    failure = results.get("failure")
    if failure and failure["blame"] != "policy":
        log("failed", "error", **place, code=failure["code"], reason=failure["message"])
    else:
        log("finished", "info", **place, outcome=failure["code"] if failure else "completed")


def _stands(results: dict[str, Any], job: Job) -> bool:
    """After any other failure, the next `league run` continues from the journal."""
    failure = results.get("failure")
    is_settled = failure is None or failure["blame"] == "policy" or failure["code"] in TAINTING_CODES
    return is_settled or job.submission.refusal is not None
