"""The replay file: gzipped JSON lines, described in docs/formats.md. Reading one referees it."""

import gzip
import zlib
from collections.abc import Iterator
from typing import IO, Literal

import msgspec

from rngbench_game.errors import EpisodeFailed, Failure, VerificationError
from rngbench_game.panel import MAX_EPISODE_BYTES, MAX_PROMPT_BYTES, MIB
from rngbench_game.records import Event, Interaction, Message, Record, Reply, TaskResult
from rngbench_game.referee import Referee, Setup, TaskRecord

FORMAT = "rngbench-replay/1"
MAX_LINE_BYTES = 2 * MIB
MAX_REPLAY_BYTES = MAX_EPISODE_BYTES + MAX_PROMPT_BYTES + 8 * MIB


class _Version(msgspec.Struct):
    format: str


class _Header(Record, frozen=True, tag="header"):
    format: str
    setup: Setup


class _Step(Record, frozen=True, tag="interaction"):
    task: str
    # None stands for the assistant message that repeats the previous reply.
    messages: list[Message | None]
    reply: Reply
    event: Event
    index: int
    prompt_hash: str


class _End(Record, frozen=True, tag="end", omit_defaults=True):
    status: Literal["completed", "failed"]
    failure: Failure | None = None


_decode_line = msgspec.json.Decoder(_Step | TaskResult | _End).decode


def write_replay(referee: Referee, file: IO[bytes]) -> None:
    """Tasks go in the panel's order, with no time or name, so the same replies give the same bytes."""
    with gzip.GzipFile(filename="", fileobj=file, mode="wb", mtime=0) as packed:
        for line in _lines(referee):
            packed.write(msgspec.json.encode(line) + b"\n")


def read_replay(file: IO[bytes]) -> Referee:
    """Raise VerificationError unless the rules reproduce the whole replay."""
    try:
        return _referee_lines(_bounded_lines(file))
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise VerificationError(f"The replay is malformed: {str(error)[:300]}.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise VerificationError(f"The replay is not a whole gzip file: {error}.") from None
    except EpisodeFailed as error:
        raise VerificationError(f"The replay breaks the rules. {error.failure.detail}") from None


def _lines(referee: Referee) -> Iterator[Record]:
    yield _Header(FORMAT, referee.setup)
    for record in referee.tasks.values():
        echo: Message | None = None
        for step in record.interactions:
            messages: list[Message | None] = [None if m == echo else m for m in step.messages]
            yield _Step(step.task, messages, step.reply, step.event, step.index, step.prompt_hash)
            echo = Message("assistant", step.reply.text)
        if referee.failure is None and record.metrics is not None:
            yield TaskResult(record.task.id, record.metrics)
    yield _End("completed") if referee.failure is None else _End("failed", referee.failure)


def _bounded_lines(file: IO[bytes]) -> Iterator[bytes]:
    total = 0
    with gzip.GzipFile(fileobj=file, mode="rb") as unpacked:
        while line := unpacked.readline(MAX_LINE_BYTES + 1):
            total += len(line)
            if len(line) > MAX_LINE_BYTES:
                raise VerificationError(f"The replay has a line of over {MAX_LINE_BYTES // MIB} MiB.")
            if total > MAX_REPLAY_BYTES:
                raise VerificationError(f"The replay unpacks to over {MAX_REPLAY_BYTES // MIB} MiB.")
            yield line


def _referee_lines(lines: Iterator[bytes]) -> Referee:
    header = next(lines, b"")
    if (version := msgspec.json.decode(header, type=_Version).format) != FORMAT:
        raise VerificationError(f"The replay's format {version[:40]!r} is unknown. Try a newer rngbench.")
    referee = Referee(msgspec.json.decode(header, type=_Header).setup)
    for line in map(_decode_line, lines):
        if isinstance(line, _End):
            referee.failure = line.failure
            if line.status != ("failed" if line.failure else "completed") or next(lines, None):
                raise VerificationError("The replay contradicts its own end.")
            if line.failure is None and not referee.all_played:
                raise VerificationError("The replay claims to be complete, but a task is missing.")
            return referee
        referee.accept(_expand(line, referee.tasks.get(line.task)) if isinstance(line, _Step) else line)
    raise VerificationError("The replay has no end.")


def _expand(step: _Step, record: TaskRecord | None) -> Interaction:
    echo = Message("assistant", record.interactions[-1].reply.text if record and record.interactions else "")
    messages = [message or echo for message in step.messages]
    return Interaction(step.task, step.index, messages, step.reply, step.event, step.prompt_hash)
