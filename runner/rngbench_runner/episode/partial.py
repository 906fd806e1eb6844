"""DIR.partial: the private folder that holds an episode's journal until DIR is sealed."""

import fcntl
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from rngbench_game.errors import EpisodeFailed, UsageError
from rngbench_game.records import Record
from rngbench_runner.episode.job import Job
from rngbench_runner.episode.journal import Journal, Resumed
from rngbench_runner.episode.request import Request

JOURNAL = "journal.jsonl"


class Header(Record, frozen=True):
    format: Literal["rngbench-journal/1"]
    identity: dict[str, str]
    request: Request


def partial_of(out: Path) -> Path:
    return out.with_name(out.name + ".partial")


def stored_request(out: Path) -> Request:
    with (partial_of(out) / JOURNAL).open("rb") as file:
        return _read_header(file, out).request


@contextmanager
def open_journal(job: Job, request: Request, out: Path, resume_from: Path | None = None) -> Iterator[Journal]:
    """Continue the journal of `out`, or take over that of `resume_from`, or else begin one."""
    folder = partial_of(resume_from or out)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / JOURNAL).open("a+b") as file:

        def store(line: bytes) -> None:
            file.write(line)
            file.flush()

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another run is playing into {out}. Wait for it, or change --out.") from None
        file.seek(0)
        if file.readline().endswith(b"\n"):
            journal = _continued(job, file, store, resume_from or out)
        else:
            file.truncate(0)
            store(msgspec.json.encode(Header("rngbench-journal/1", job.identity(), request)) + b"\n")
            journal = Journal(job, [], store)
        partial_of(out).parent.mkdir(parents=True, exist_ok=True)
        folder = folder.rename(partial_of(out))
        try:
            yield journal
        except BaseException:
            is_empty = not any(record.interactions for record in journal.referee.tasks.values())
            if is_empty and not journal.settled and not journal.model_calls:
                shutil.rmtree(folder, ignore_errors=True)
            raise


def _continued(job: Job, file: BinaryIO, store: Callable[[bytes], None], out: Path) -> Journal:
    file.seek(0)
    identity = _read_header(file, out).identity
    if changed := [part for part, digest in job.identity().items() if identity.get(part) != digest]:
        raise UsageError(
            f"{out} was played with another {' and another '.join(changed)}. "
            "Resume it with the same image and options, or start a new run."
        )
    try:
        journal = Journal(job, _whole_lines(file), store)
    except (msgspec.MsgspecError, UnicodeError, EpisodeFailed, IndexError) as error:
        raise UsageError(f"The journal of {out} is damaged ({error}). Start a new run.") from None
    if journal.attempts and not journal.settled:
        journal.add(Resumed())
    return journal


def _read_header(file: BinaryIO, out: Path) -> Header:
    try:
        return msgspec.json.decode(file.readline(), type=Header)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise UsageError(f"The journal of {out} cannot be read ({error}). Start a new run.") from None


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    for line in file:
        if line.endswith(b"\n"):
            yield line
        else:  # torn by a crash or a full disk
            file.truncate(file.tell() - len(line))
