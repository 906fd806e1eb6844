"""`--format csv`: a row for each task. Each row names its run, so that files can be stacked."""

import json
from collections.abc import Iterator
from typing import Any

from rngbench_game.referee import TaskRecord, audits_in
from rngbench_runner.export.table import csv_text
from rngbench_runner.export.tasks import about_run, task_metrics, task_score
from rngbench_runner.sealing.run import VerifiedRun


def csv_lines(run: VerifiedRun) -> Iterator[str]:
    rows = [_about(run) | _task(run, record) for record in run.referee.tasks.values()]
    # Some metrics exist only for some tasks; the widest row puts them in their usual order.
    columns = list(dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row))
    yield csv_text(columns, ([row.get(name) for name in columns] for row in rows))


def _about(run: VerifiedRun) -> dict[str, Any]:
    results, failure = run.results, run.referee.failure
    departures = json.dumps(results["departures"]) if results["departures"] else None
    return (
        about_run(run)
        | {"failure": failure and failure.code, "departures": departures}
        | {f"{name}_suspected": audit["suspected"] for name, audit in audits_in(results).items()}
    )


def _task(run: VerifiedRun, record: TaskRecord) -> dict[str, Any]:
    task = record.task
    return {
        "task": task.id,
        "rows": task.rows,
        "cols": task.cols,
        # A held-out seed is a secret, and has more digits than a spreadsheet keeps.
        "seed": None if run.facts.holdout else task.seed,
        "cap": task.cap,
        "score": task_score(run, record),
        **task_metrics(run, record),
        "last_reply": record.interactions[-1].reply.text if record.interactions else None,
    }
