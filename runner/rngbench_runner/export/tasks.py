"""What every format says of a run and its tasks."""

from itertools import accumulate
from typing import Any

from rngbench_game.records import Message, Metrics
from rngbench_game.referee import TaskRecord
from rngbench_runner.sealing.run import VerifiedRun

ABOUT = ("name", "panel", "game", "engine", "seeds", "sandbox", "kind", "model", "status")


def about_run(run: VerifiedRun) -> dict[str, Any]:
    return {name: run.results.get(name) for name in ABOUT}


def task_metrics(run: VerifiedRun, record: TaskRecord) -> Metrics:
    """Nothing for a failed episode, even of a task that it finished: that would be a partial score."""
    return {} if run.referee.failure else record.metrics or {}


def task_score(run: VerifiedRun, record: TaskRecord) -> float | None:
    metrics = task_metrics(run, record)
    return float(metrics[run.referee.game.task_metric]) if metrics else None


def dialogue(record: TaskRecord) -> list[Message]:
    """The last prompt, of which every earlier one is a prefix, and the reply to it."""
    if not record.interactions:
        return []
    last = record.interactions[-1]
    return [*record.prompt(last.index), Message("assistant", last.reply.text)]


def prompt_lengths(record: TaskRecord) -> list[int]:
    """For each response, how many messages its prompt had; so also where it stands in the dialogue."""
    return list(accumulate(len(step.messages) for step in record.interactions))
