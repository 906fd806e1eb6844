"""Qualification of one panel on one engine, and of a candidate image on it."""

import math
import statistics
import tempfile
from pathlib import Path
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from rngbench_game.errors import EpisodeFailed, Failure, VerificationError
from rngbench_game.records import Record
from rngbench_game.referee import suspicions
from rngbench_runner.episode.evaluate import evaluate
from rngbench_runner.episode.request import Request, make_job, optional_path
from rngbench_runner.files import publish, require_free, write_json
from rngbench_runner.fleet import Expected, RosterEntry, load_fleet
from rngbench_runner.log import log
from rngbench_runner.sandbox.doctor import Probe, describe_host, probe_sandbox
from rngbench_runner.sealing.envelope import SEAL, open_seal, parse, read_json, require_same, write_seal
from rngbench_runner.sealing.keys import signing_key
from rngbench_runner.sealing.run import REPLAY, VerifiedRun, verify_run
from rngbench_runner.secret import new_secret

QUALIFICATION_TYPE = "urn:rngbench:qualification:v1"
RECORD = "qualification.json"
# Roster names have no underscore, so these cannot clash with them.
REPEAT, FROZEN, HELD_OUT = "roster_repeat", "candidate_frozen", "candidate_holdout"
# One-sided, about one honest candidate in 200.
MAX_GAP_Z = 2.58


class Facts(Record, frozen=True):
    host: dict[str, str]
    probes: list[Probe]
    roster: list[RosterEntry]
    has_candidate: bool

    def run_names(self) -> list[str]:
        return [*(r.name for r in self.roster), REPEAT, *([FROZEN, HELD_OUT] if self.has_candidate else [])]


def qualify(request: Request, out: Path) -> dict[str, Any]:
    """Play everything in containers, and seal the record in `out`. `request.image` is the candidate."""
    require_free(out)
    key, change = signing_key(), msgspec.structs.replace
    roster = load_fleet(optional_path(request.fleet)).panel(request.panel).references()
    requests = {r.name: change(request, image=None, name=r.name, reference=r.name) for r in roster}
    # One game at a time, since the replay must not depend on that either.
    requests[REPEAT] = change(requests[roster[0].name], concurrency=1)
    jobs = {name: make_job(each, out) for name, each in requests.items()}
    if request.image:
        jobs[FROZEN] = make_job(request, out)
        # By id: the tag may move between the two runs.
        pinned = jobs[FROZEN].submission.image_id or request.image
        jobs[HELD_OUT] = make_job(change(request, image=pinned, secret_file=str(new_secret())), out)
    facts = Facts(
        describe_host(), probe_sandbox(jobs[REPEAT].limits, request.runtime), roster, bool(request.image)
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{out.name}.", suffix=".partial", dir=out.parent) as scratch:
        draft = Path(scratch, "draft")
        for name, job in jobs.items():
            log("qualifying", run=name)
            failure = evaluate(job, request, draft / "runs" / name).get("failure")
            if failure and failure["blame"] != "policy":
                raise EpisodeFailed(Failure(**failure))
        record = _record(draft, facts, key.public_key())
        write_json(draft / RECORD, record)
        write_seal(draft, _sealed_files(facts), QUALIFICATION_TYPE, facts, key)
        publish(draft, out)
    return record


def verify_qualification(folder: Path, key: Ed25519PublicKey) -> dict[str, Any]:
    statement = open_seal(folder, key)
    facts = parse(statement.predicate, Facts, "The sealed statement")
    statement.require(QUALIFICATION_TYPE, _sealed_files(facts))
    record = _record(folder, facts, key)
    require_same(RECORD, read_json(folder, RECORD, dict[str, Any]), record)
    return record


def _sealed_files(facts: Facts) -> list[str]:
    return [RECORD, *(f"runs/{name}/{SEAL}" for name in facts.run_names())]


def _record(folder: Path, facts: Facts, key: Ed25519PublicKey) -> dict[str, Any]:
    """Derived from the verified runs alone, so `verify` can derive it again."""
    runs = {name: verify_run(folder / "runs" / name, key) for name in facts.run_names()}
    settings = {(run.facts.panel_digest, run.facts.engine.name, run.facts.sandbox) for run in runs.values()}
    if not facts.roster or len(settings) > 1 or runs[REPEAT].facts.sandbox != "docker":
        raise VerificationError("The runs are not all of one panel and one engine, in containers.")
    checks = _checks(folder, facts, runs)
    reasons = [f"{check['check']}: {check['detail']}" for check in checks if not check["passed"]]
    record = {"format": "rngbench-qualification/1"}
    record |= {name: runs[REPEAT].results[name] for name in ("panel", "panel_digest", "engine", "metric")}
    candidate = {}
    if facts.has_candidate:
        candidate = {"candidate": _side_by_side(runs[FROZEN], runs[HELD_OUT])}
        reasons += _objections(runs[FROZEN], runs[HELD_OUT])
    verdict = "not qualified" if reasons else "qualified"
    return {**record, "verdict": verdict, "reasons": reasons, "checks": checks, **candidate}


def _checks(folder: Path, facts: Facts, runs: dict[str, VerifiedRun]) -> list[dict[str, Any]]:
    def check(name: str, problems: list[str], otherwise: str) -> dict[str, Any]:
        return {"check": name, "passed": not problems, "detail": "; ".join(problems) or otherwise}

    records = [record for entry in facts.roster for record in runs[entry.name].referee.tasks.values()]
    referee = runs[REPEAT].referee
    unplayed = sorted({record.task.id for record in records if record.metrics is None})
    unseen = sorted(referee.game.event_kinds.difference(*(record.play.event_kinds for record in records)))
    replays = {(folder / "runs" / name / REPLAY).read_bytes() for name in (facts.roster[0].name, REPEAT)}
    return [
        *(
            check(f"roster {r.name}", _surprises(r, runs[r.name].results), "as expected")
            for r in facts.roster
        ),
        check("every task played", [f"{task} was not" for task in unplayed], f"{len(referee.tasks)} tasks"),
        check(
            "every event exercised",
            [f"no {kind}" for kind in unseen],
            f"{len(referee.game.event_kinds)} kinds",
        ),
        check("repeatable", ["the replays differ"] if len(replays) > 1 else [], "the same bytes"),
        check(
            "sandbox probe", [p.action for p in facts.probes if not p.passed], f"{len(facts.probes)} denied"
        ),
    ]


def _surprises(entry: RosterEntry, results: dict[str, Any]) -> list[str]:
    if "failure" in results:
        return [f"it failed with {results['failure']['code']}"]
    counts = [task["metrics"]["response_count"] for task in results["tasks"]]
    if (actual := Expected(results["score"], results["diagnostics"], counts)) == entry.expected:
        return []
    problem = "not what the fleet expects" if entry.expected else "the fleet has no `expected` for it"
    return [f"{problem}; it gave {msgspec.json.encode(actual).decode()}"]


def _side_by_side(frozen: VerifiedRun, held_out: VerifiedRun) -> dict[str, Any]:
    def outcome(run: VerifiedRun) -> dict[str, Any]:
        shown = {name: run.results[name] for name in ("status", "score") if name in run.results}
        beside = run.referee.game.beside_score if "score" in shown else ()
        return shown | {name: run.results["diagnostics"][name] for name in beside}

    image = frozen.facts.images.get("policy")
    return {
        "name": frozen.facts.name,
        "image": image,
        "frozen": outcome(frozen),
        "holdout": outcome(held_out),
    }


def _objections(frozen: VerifiedRun, held_out: VerifiedRun) -> list[str]:
    reasons = []
    for boards, run in (("frozen", frozen), ("held-out", held_out)):
        if run.referee.failure:
            reasons.append(f"the candidate failed on the {boards} boards with {run.referee.failure.code}")
        reasons += [f"{audit} is suspected on the {boards} boards" for audit in suspicions(run.results)]
    if not (frozen.referee.failure or held_out.referee.failure) and _gap_z(frozen, held_out) > MAX_GAP_Z:
        reasons.append(
            "the frozen score is above the held-out score by more than the luck of the boards explains"
        )
    return reasons


def _gap_z(frozen: VerifiedRun, held_out: VerifiedRun) -> float:
    """The permutation test of the two sets of task scores, in its normal approximation."""
    metric = frozen.referee.game.task_metric
    scores = [float(task["metrics"][metric]) for run in (frozen, held_out) for task in run.results["tasks"]]
    spread = statistics.stdev(scores) * math.sqrt(4 / len(scores))
    return float(frozen.results["score"] - held_out.results["score"]) / spread if spread else 0.0
