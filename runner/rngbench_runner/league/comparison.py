"""The paired difference between two runs on the same boards."""

import math
from typing import Any

from rngbench_game.errors import UsageError
from rngbench_game.games import load_game
from rngbench_runner.league.outcome import board_scores, outcome_of
from rngbench_runner.league.statistics import interval, sign_test
from rngbench_runner.sealing.run import VerifiedRun


def compare_runs(a: VerifiedRun, b: VerifiedRun) -> dict[str, Any]:
    _require_comparable(a, b)
    pairs = list(zip(board_scores(a.results), board_scores(b.results), strict=True))
    differences = [one - other for one, other in pairs]
    wins, losses = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    return {
        "format": "rngbench-comparison/1",
        **{key: a.results[key] for key in ("panel", "panel_name", "metric", "engine", "seeds", "sandbox")},
        "a": _side(a),
        "b": _side(b),
        "difference": math.fsum(differences) / len(differences),
        "interval": interval(differences, -1.0, 1.0),
        "a_better": wins,
        "b_better": losses,
        "equal": len(differences) - wins - losses,
        "sign_test_p": sign_test(wins, losses),
        "same_limits": a.facts.limits == b.facts.limits,
        "tasks": [
            {"id": task, "a": one, "b": other, "difference": one - other}
            for task, (one, other) in zip(a.referee.tasks, pairs, strict=True)
        ],
    }


def _side(run: VerifiedRun) -> dict[str, Any]:
    results = run.results
    return {
        "kind": results["kind"],
        "score": results["score"],
        "beside_score": {
            name: results["diagnostics"][name] for name in load_game(results["game"]).beside_score
        },
        "flags": outcome_of(run).flags,
    }


def _require_comparable(a: VerifiedRun, b: VerifiedRun) -> None:
    for label, run in (("A", a), ("B", b)):
        if run.referee.failure:
            raise UsageError(f"{label} failed ({run.referee.failure.code}), so it has no score to compare.")
    pairs = {
        "panel": (a.facts.panel_digest, b.facts.panel_digest),
        "engine": (a.facts.engine, b.facts.engine),
        "boards": (a.referee.setup.tasks, b.referee.setup.tasks),
        "decoding": (a.results["departures"], b.results["departures"]),
        "sandbox": (a.facts.sandbox, b.facts.sandbox),
    }
    if differing := [what for what, (one, other) in pairs.items() if one != other]:
        raise UsageError(
            f"The runs are not comparable: they differ in {' and '.join(differing)}. "
            "Play both with the same panel, engine, secret, decoding and sandbox."
        )
