"""What a leaderboard takes from a run: numbers and codes of ours, and no word of the policy's."""

from typing import Any, Literal

from rngbench_game.errors import Blame, VerificationError
from rngbench_game.games import load_game
from rngbench_game.holdout import Holdout
from rngbench_game.records import Record
from rngbench_game.referee import suspicions
from rngbench_runner.episode.journal import TAINTING_CODES
from rngbench_runner.league.lineup import Attempt, Slot, Terms, changed_limits
from rngbench_runner.league.state import LeagueFolder
from rngbench_runner.league.statistics import interval
from rngbench_runner.sealing.envelope import SEAL, file_digest
from rngbench_runner.sealing.keys import signing_key
from rngbench_runner.sealing.run import VerifiedRun, verify_run


class Cause(Record, frozen=True):
    blame: Blame
    code: str


class Outcome(Record, frozen=True, omit_defaults=True):
    status: Literal["completed", "failed", "unfinished", "unverified"]
    score: float | None = None
    interval: tuple[float, float] | None = None
    diagnostics: dict[str, int | float] = {}
    # The game's audits that suspect the policy.
    flags: list[str] = []
    failure: Cause | None = None


def outcome_of(run: VerifiedRun) -> Outcome:
    results = run.results
    flags = list(suspicions(results))
    if failure := run.referee.failure:
        return Outcome("failed", flags=flags, failure=Cause(failure.blame, failure.code))
    return Outcome(
        "completed", results["score"], interval(board_scores(results)), results["diagnostics"], flags
    )


def board_scores(results: dict[str, Any]) -> list[float]:
    metric = load_game(results["game"]).task_metric
    return [float(task["metrics"][metric]) for task in results["tasks"]]


def require_belongs(
    run: VerifiedRun, attempt: Attempt, slot: Slot, terms: Terms, holdout: Holdout | None
) -> None:
    facts = run.facts
    pairs = {
        "panel": ((facts.panel_digest, facts.panel.limits), (terms.digest, terms.limits)),
        "game": ((facts.panel.game, facts.panel.metric), (terms.game, terms.metric)),
        "engine": (facts.engine, terms.engine),
        "boards": ((facts.holdout, len(run.referee.tasks)), (holdout, terms.boards)),
        "decoding": ((facts.panel.decoding, facts.model), (terms.decoding, slot.model)),
        "sandbox": (facts.sandbox, "docker"),
        "kind": (facts.kind == "model", attempt.kind == "model"),
        "policy": (facts.target or facts.images.get("policy"), attempt.target or attempt.image_id),
        "limits": (changed_limits(facts.limits, terms.limits), slot.limits),
    }
    if wrong := [what for what, (played, entered) in pairs.items() if played != entered]:
        raise VerificationError(f"The run {slot.run} differs from its entry in: {', '.join(wrong)}.")


def stored_run(folder: LeagueFolder, run: str) -> VerifiedRun | None:
    """None if it was never sealed. A finished run that is changed or gone does not verify."""
    path, sealed = folder.run_folder(run), folder.state.finished.get(run)
    if sealed is None and not path.exists():
        return None
    verified = verify_run(path, signing_key().public_key())
    if sealed not in (None, file_digest(path / SEAL)):
        raise VerificationError(f"{path} is not the run that this league played.")
    return verified


def is_void(folder: LeagueFolder, run: str) -> bool:
    """Whether the run can neither be continued nor count, through no fault of the policy."""
    try:
        verified = stored_run(folder, run)
    except VerificationError:
        return True
    return bool(verified and verified.referee.failure and verified.referee.failure.code in TAINTING_CODES)
