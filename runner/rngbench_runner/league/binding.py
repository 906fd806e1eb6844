"""Binds names to policies. These are the rules that keep anyone from re-rolling a score."""

import shlex
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from rngbench_game.errors import UsageError
from rngbench_game.text import json_digest
from rngbench_runner.episode.partial import partial_of
from rngbench_runner.league.jobs import Episode, Plan
from rngbench_runner.league.lineup import Attempt, Entries, Lineup, slot_of, terms_of
from rngbench_runner.league.outcome import is_void
from rngbench_runner.league.state import LeagueFolder
from rngbench_runner.log import log


def next_lineup(plan: Plan, folder: LeagueFolder, replacing: Collection[str]) -> Lineup:
    """The folder's lineup with the plan's entries in it. Nothing that was played is ever dropped."""
    if unknown := sorted(set(replacing) - plan.entries.keys() - plan.references.keys()):
        raise UsageError(f"--replace {unknown[0]!r:.110} is not the name of an entry in the league file.")
    earlier = folder.state.lineup
    entries = {
        name: attempts
        for name, attempts in earlier.entries.items()
        if name in plan.entries or folder.state.released or _was_played(attempts, folder)
    }
    played, problems = dict(entries), []
    for name, episodes in plan.entries.items():
        attempts = played.get(name, [])
        attempt = _attempt(episodes, attempts, folder if name in replacing else None)
        if attempts and _is_same(attempts[-1], attempt):
            entries[name] = [*attempts[:-1], replace(attempts[-1], slots=attempts[-1].slots | attempt.slots)]
            if name in replacing:
                log("nothing to replace: the same image and settings keep their result", entry=name)
        elif folder.state.released and attempts and not attempts[-1].binds:
            log("the image came after results were released, and is left out", "warning", entry=name)
        elif name not in replacing and (problem := _objection(name, attempt, played)):
            flag = f"--replace {shlex.quote(name)}"
            problems.append(
                f"{problem} Put it back, or play a further attempt, which all will see, with {flag}"
            )
        else:
            entries[name] = [*attempts, attempt]
    if problems:
        raise UsageError("\n".join(problems))
    return replace(_with_panels(earlier, plan), entries=dict(sorted(entries.items())))


def next_references(plan: Plan, folder: LeagueFolder) -> Entries:
    """The roster is deterministic, so playing it again under new limits re-rolls nothing."""
    # One name can stand for another function on each panel, so each panel has an attempt of its own.
    wanted = {episode.job.panel_name for episode in plan.episodes}
    references: Entries = {}
    for name, attempts in folder.state.references.items():
        if kept := [attempt for attempt in attempts if not wanted & attempt.slots.keys()]:
            references[name] = kept
    for name, episodes in plan.references.items():
        references.setdefault(name, []).extend(_attempt({p: e}, [], None) for p, e in episodes.items())
    return references


def _attempt(episodes: dict[str, Episode], earlier: list[Attempt], retaking: LeagueFolder | None) -> Attempt:
    """With `retaking`, a run in that folder that is void gets a fresh take."""
    slots = {}
    for panel, episode in episodes.items():
        slots[panel] = slot_of(episode.job)
        last = earlier[-1].slots.get(panel) if earlier else None
        if last is not None and slot_of(episode.job, last.take) == last:
            is_retaken = retaking is not None and is_void(retaking, last.run)
            slots[panel] = slot_of(episode.job, last.take + is_retaken)
    _, request, job = next(iter(episodes.values()))
    model = job.model and [job.model.settings.name, job.model.settings.base_url_sha256]
    decoding = job.model and job.model.settings.departures(job.setup.panel.decoding)
    inputs = [job.submission, job.surroundings.env, job.surroundings.mounts, model, decoding]
    return Attempt(
        kind="reference" if request.reference else job.submission.kind,
        policy=json_digest(msgspec.to_builtins(inputs)),
        slots=slots,
        image_id=job.submission.image_id,
        target=job.submission.target,
    )


def _is_same(one: Attempt, other: Attempt) -> bool:
    shared = one.slots.keys() & other.slots.keys()
    return all(one.slots[p] == other.slots[p] for p in shared) if shared else one.policy == other.policy


def _objection(name: str, attempt: Attempt, entries: Entries) -> str | None:
    if bound := [earlier for earlier in entries.get(name, []) if earlier.binds]:
        if bound[-1].image_id != attempt.image_id:
            was, now = (a.image_id or ("no usable image", "a model")[a.binds] for a in (bound[-1], attempt))
            return f"The entry {name!r} is bound to {was}, and now has {now}."
        return f"The entry {name!r} is bound to other limits or settings than it now has."
    twins = [
        (other, a) for other, attempts in entries.items() for a in attempts if a.policy == attempt.policy
    ]
    if attempt.binds and twins and not any(_is_same(twin, attempt) for _, twin in twins):
        return f"The entry {name!r} is the policy of {twins[0][0]!r} again, under other limits."
    return None


def _was_played(attempts: list[Attempt], folder: LeagueFolder) -> bool:
    runs = [slot.run for attempt in attempts if attempt.binds for slot in attempt.slots.values()]
    return any(
        run in folder.state.finished or (path := folder.run_folder(run)).exists() or partial_of(path).exists()
        for run in runs
    )


def _with_panels(lineup: Lineup, plan: Plan) -> Lineup:
    jobs = {episode.job.panel_name: episode.job for episode in plan.episodes}
    holdout = next(iter(jobs.values())).setup.holdout
    return replace(lineup, holdout=holdout, panels=lineup.panels | {p: terms_of(j) for p, j in jobs.items()})


def require_same_terms(plan: Plan, folder: LeagueFolder) -> None:
    earlier = folder.state.lineup
    later, fix = (
        _with_panels(earlier, plan),
        "A leaderboard never mixes them: put it back, or use a new --out.",
    )
    if earlier.panels and earlier.holdout != later.holdout:
        raise UsageError(f"{folder.path} has other boards: holdout, the secret or repeats changed. {fix}")
    for name, terms in earlier.panels.items():
        if terms.engine != later.panels[name].engine:
            raise UsageError(f"{folder.path} has {name} on another engine ({terms.engine.name}). {fix}")
        if terms.digest != later.panels[name].digest:
            raise UsageError(f"{folder.path} has another definition of the panel {name}. {fix}")
