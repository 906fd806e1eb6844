"""Turns a league file into a Job for each entry and each reference, on each panel."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rngbench_game.errors import EpisodeFailed, RngbenchError, UsageError, failed
from rngbench_runner.episode.job import Job, Submission
from rngbench_runner.episode.request import Request, make_job, optional_path
from rngbench_runner.fleet import PanelEntry, load_fleet
from rngbench_runner.league.config import REFERENCE_PREFIX, EntryConfig, LeagueConfig, about
from rngbench_runner.league.lineup import LINEUP
from rngbench_runner.league.state import LeagueFolder
from rngbench_runner.log import log
from rngbench_runner.sandbox.engine import find_image
from rngbench_runner.sandbox.images.submitted import is_archive, resolve_image
from rngbench_runner.sealing.envelope import file_digest


class Episode(NamedTuple):
    name: str
    request: Request
    job: Job


@dataclass
class Plan:
    """Episodes by name, and then by panel."""

    references: dict[str, dict[str, Episode]] = field(default_factory=dict)
    entries: dict[str, dict[str, Episode]] = field(default_factory=dict)
    archives: dict[str, str] = field(default_factory=dict)

    @property
    def episodes(self) -> list[Episode]:
        return [e for by_panel in (self.references | self.entries).values() for e in by_panel.values()]


def make_plan(config: LeagueConfig, common: Request, folder: LeagueFolder) -> Plan:
    """`common` holds what the file does not: the engine, the checkout and the secret."""
    common = replace(
        common, fleet=config.fleet, repeats=config.repeats, runtime=config.runtime, limits=config.limits
    )
    plan, panels = Plan(archives=dict(folder.state.archives)), _panels(config)

    def episode(name: str, request: Request) -> Episode:
        return Episode(name, request, make_job(request, folder.path))

    for panel in panels:
        with about(f"Panel {panel.name}"):
            for reference in panel.references():
                name = REFERENCE_PREFIX + reference.name
                request = replace(common, panel=panel.name, reference=reference.name)
                plan.references.setdefault(name, {})[panel.name] = episode(name, request)
    # Every entry is checked before the first image is pulled or loaded, which can take minutes.
    for entry in config.entry:
        with about(f"Entry {entry.name!r}"):
            plan.entries[entry.name] = {
                panel.name: episode(entry.name, _request(entry, replace(common, panel=panel.name)))
                for panel in panels
            }
    for entry in config.entry:
        if entry.image:
            with about(f"Entry {entry.name!r}: image"):
                _add_image(plan, entry.name, entry.image, config.pull, folder)
    return plan


def _panels(config: LeagueConfig) -> list[PanelEntry]:
    fleet = load_fleet(optional_path(config.fleet))
    with about("panels"):
        panels = {panel.name: panel for panel in [*map(fleet.panel, config.panels)] or [fleet.panel(None)]}
        if LINEUP in panels:
            raise UsageError(f"A league's panel cannot be called {LINEUP}. Rename it.")
    return list(panels.values())


def _request(entry: EntryConfig, common: Request) -> Request:
    return replace(
        common,
        model=entry.model,
        limits=common.limits | entry.limits,
        concurrency=entry.concurrency,
        gpus=None if entry.gpus is None else str(entry.gpus),
        mounts=entry.mounts,
        env=[f"{name}={value}" for name, value in entry.env.items()],
    )


def _add_image(plan: Plan, name: str, image: str, pull: str, folder: LeagueFolder) -> None:
    """The image is resolved once, so a tag that moves cannot give two panels two images."""
    episodes = plan.entries[name]
    max_bytes = min(episode.job.limits.image_bytes for episode in episodes.values())
    try:
        submission = Submission(image_id=_image_id(image, pull, max_bytes, plan.archives))
    except EpisodeFailed as error:
        attempts = folder.state.lineup.entries.get(name)
        if (
            error.failure.blame != "policy"
            and not attempts
            and any(e.job.setup.holdout for e in episodes.values())
        ):
            # A held-out lineup closes, which would shut the entry out through no fault of its own.
            raise RngbenchError(f"Entry {name!r}: image: {error}") from None
        bound = attempts[-1].image_id if attempts and error.failure.code != "image_refused" else None
        submission = Submission(image_id=bound) if bound else Submission(refusal=error.failure)
        event = "keeping the image that the entry is bound to" if bound else "the image cannot be played"
        log(event, "warning", entry=name, image=image, reason=error.failure.detail)
    for panel, (_, request, job) in episodes.items():
        episodes[panel] = Episode(name, replace(request, image=image), replace(job, submission=submission))


def _image_id(image: str, pull: str, max_bytes: int, archives: dict[str, str]) -> str:
    if not is_archive(image):
        return resolve_image(image, pull, max_bytes)
    if not Path(image).is_file():
        raise failed("image_not_found", "The entry's archive is missing")
    digest = file_digest(Path(image))
    is_loaded = digest in archives and find_image(archives[digest]) is not None
    archives[digest] = resolve_image(archives[digest] if is_loaded else image, pull, max_bytes)
    return archives[digest]
