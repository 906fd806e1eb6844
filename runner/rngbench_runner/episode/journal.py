"""Everything that has happened in an episode, in order. Play always continues from here."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from rngbench_game.errors import Failure
from rngbench_game.records import Interaction, PlayOrder, Record, TaskResult
from rngbench_game.referee import Referee
from rngbench_runner.episode.job import Job
from rngbench_runner.gateway.config import ModelCall

# The replies before these failures are tainted, so play cannot go on from them.
TAINTING_CODES = ("endpoint_truncated", "endpoint_ignored_cap")


class Began(Record, frozen=True, tag="began"):
    at: str


class Staged(Record, frozen=True, tag="staged"):
    images: dict[str, str]
    enforced: dict[str, Any]


class Ended(Record, frozen=True, tag="ended"):
    failure: Failure | None
    policy_log: str


class Resumed(Record, frozen=True, tag="resumed"):
    pass


class Attempt(Record, frozen=True):
    began: str
    # "completed", "interrupted" or a failure's code.
    outcome: str = "interrupted"
    images: dict[str, str] = {}


Entry = Interaction | TaskResult | ModelCall | Began | Staged | Ended | Resumed
_decode = msgspec.json.Decoder(Entry).decode


class Journal:
    """Referees each entry, and then hands it to `store` as one line. Safe to use from several threads."""

    def __init__(self, job: Job, lines: Iterable[bytes], store: Callable[[bytes], object]) -> None:
        self.job = job
        self.referee = Referee(job.setup, job.limits.episode_bytes)
        self.attempts: list[Attempt] = []
        self.model_calls: list[ModelCall] = []
        self.staged = Staged({}, {})
        self.ended: Ended | None = None
        self.resumed = False
        self._store, self._lock = store, threading.Lock()
        for line in lines:
            self._apply(_decode(line))

    @property
    def settled(self) -> bool:
        """Whether the episode is complete, or has a failure that stands."""
        if self.ended is None:
            return False
        failure = self.ended.failure
        return failure is None or failure.blame == "policy" or failure.code in TAINTING_CODES

    def add(self, entry: Entry) -> None:
        with self._lock:
            self._apply(entry)
            self._store(msgspec.json.encode(entry) + b"\n")

    def remaining_order(self) -> PlayOrder:
        """The unfinished tasks, with the replies that were already given in them."""
        job = self.job
        unfinished = [record for record in self.referee.tasks.values() if record.metrics is None]
        order = job.setup.panel.order(
            [r.task for r in unfinished], job.source_files, job.limits, job.concurrency
        )
        given = {r.task.id: [step.reply.text for step in r.interactions] for r in unfinished}
        return msgspec.structs.replace(order, given_replies=given)

    def _apply(self, entry: Entry) -> None:
        match entry:
            case Interaction() | TaskResult():
                self.referee.accept(entry)
            case ModelCall():
                self.model_calls.append(entry)
            case Began():
                self.attempts.append(Attempt(entry.at))
                self.ended = self.referee.failure = None
            case Staged():
                self.staged = entry
                self.attempts[-1] = msgspec.structs.replace(self.attempts[-1], images=entry.images)
            case Ended():
                self.ended, self.referee.failure = entry, entry.failure
                outcome = entry.failure.code if entry.failure else "completed"
                self.attempts[-1] = msgspec.structs.replace(self.attempts[-1], outcome=outcome)
            case Resumed():
                self.resumed = True
