"""Enters a league file into its folder. Either all of it is accepted, or nothing changes."""

from collections.abc import Callable, Collection
from pathlib import Path

from msgspec.structs import replace

from rngbench_game.errors import UsageError
from rngbench_game.holdout import commitment
from rngbench_runner.episode.job import Job
from rngbench_runner.episode.request import Request
from rngbench_runner.files import json_text
from rngbench_runner.home import private_folder, read_or_create
from rngbench_runner.league.binding import next_lineup, next_references, require_same_terms
from rngbench_runner.league.config import LeagueConfig, about
from rngbench_runner.league.jobs import Episode, make_plan
from rngbench_runner.league.lineup import LINEUP, Lineup, slot_of
from rngbench_runner.league.state import LeagueFolder
from rngbench_runner.log import log
from rngbench_runner.secret import new_secret, read_secret

CLAIMS = "league-secrets"


def enrol(
    config: LeagueConfig,
    common: Request,
    folder: LeagueFolder,
    replacing: Collection[str] = (),
    committing: bool = False,
    check_fit: Callable[[Job], object] = lambda _job: None,
) -> dict[str, Episode]:
    """Return the episodes that are still to be played, by their run's key."""
    secret_file = _secret_file(config, folder)
    plan = make_plan(config, replace(common, secret_file=secret_file), folder)
    require_same_terms(plan, folder)
    lineup, references = next_lineup(plan, folder, replacing), next_references(plan, folder)
    _require_open(folder, lineup, committing)
    slots = {
        (name, panel): slot
        for name, attempts in (references | lineup.entries).items()
        for attempt in attempts
        for panel, slot in attempt.slots.items()
    }
    missing: dict[str, Episode] = {}
    for episode in plan.episodes:
        slot = slots[episode.name, episode.job.panel_name]
        # The roster is deterministic, so a reference is simply played again.
        is_redone = episode.request.reference and episode.name in replacing
        if slot == slot_of(episode.job, slot.take) and (is_redone or slot.run not in folder.state.finished):
            with about(f"Entry {episode.name!r}"):
                check_fit(episode.job)
            missing.setdefault(slot.run, episode)
    folder.update(
        title=config.title,
        lineup=lineup,
        references=references,
        archives=plan.archives,
        secret_file=secret_file,
        committed=lineup.commitment if committing else folder.state.committed,
    )
    if lineup.holdout:
        _claim(lineup.holdout.commitment, folder)
        folder.write_whole(folder.path / LINEUP, json_text(lineup))
    if folder.state.revealed:
        return {}
    for run in missing.keys() & folder.state.finished.keys():
        folder.discard(run)
    return missing


def _secret_file(config: LeagueConfig, folder: LeagueFolder) -> str | None:
    if not config.is_held_out:
        return None
    if (path := config.secret_file or folder.state.secret_file) is None:
        path = str(new_secret())
        log("made a fresh secret; keep it until the reveal", file=path)
    if (private_folder(CLAIMS) / (claimed := commitment(read_secret(Path(path))))).exists():
        _claim(claimed, folder)
    return path


def _claim(secret_commitment: str, folder: LeagueFolder) -> None:
    """A secret serves one folder. In a second, its entries would get a second roll on known boards."""
    private_folder(CLAIMS)
    if read_or_create(f"{CLAIMS}/{secret_commitment}", folder.state.id.encode).decode() != folder.state.id:
        raise UsageError(
            "This secret is spent: the league in another folder has used it. "
            "Make a new one with `rngbench secret NEW_FILE`, and use a new --out."
        )


def _require_open(folder: LeagueFolder, lineup: Lineup, committing: bool) -> None:
    state = folder.state
    if state.released and lineup != state.lineup:
        changed = [name for name, now in lineup.entries.items() if state.lineup.entries.get(name) != now]
        raise UsageError(
            "Results on these held-out boards were released, so the lineup is closed. New or changed "
            f"entries ({', '.join(changed):.300}) and panels need a new secret and a new --out."
        )
    if not committing and state.committed not in (None, lineup.commitment):
        raise UsageError(
            "The entries are no longer the ones that you committed to. Put them back, "
            "or run `rngbench league commit` again and publish the new commitment."
        )
