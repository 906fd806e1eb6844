"""`rngbench export`."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from rngbench_game.errors import UsageError
from rngbench_runner.cli import options
from rngbench_runner.cli.report import say
from rngbench_runner.export.chat import chat_lines
from rngbench_runner.export.output import beside, check_out, drafted
from rngbench_runner.export.tasks_csv import csv_lines
from rngbench_runner.sealing.keys import trusted_key
from rngbench_runner.sealing.run import verify_run

TEXT_FORMATS = {"csv": csv_lines, "chat-jsonl": chat_lines}
INSPECT_SUFFIX = ".eval"


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sealed run.")],
    format_name: Annotated[
        Literal["csv", "chat-jsonl", "inspect"],
        typer.Option("--format", help="A row per task, the dialogues, or an Inspect AI log."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new file; by default stdout, or DIR.eval for inspect."),
    ] = None,
    key: options.Key = None,
) -> None:
    """Verify a run, and write it in a format that other tools read."""
    if not folder.is_dir():
        raise UsageError(f"There is no folder at {folder}. Give the folder of a run.")
    out = out and out.expanduser()
    if format_name == "inspect":
        out = out or beside(folder, INSPECT_SUFFIX)
        _check_inspect(out)
    if out is not None:
        check_out(out)
    run = verify_run(folder, trusted_key(key))
    if out is None:
        sys.stdout.buffer.writelines(map(str.encode, TEXT_FORMATS[format_name](run)))
        sys.stdout.buffer.flush()
        return
    with drafted(out, private=run.facts.holdout is not None) as draft:
        if format_name == "inspect":
            from rngbench_runner.export.inspect_log import write_inspect_log

            write_inspect_log(run, draft)
        else:
            with draft.open("wb") as file:
                file.writelines(map(str.encode, TEXT_FORMATS[format_name](run)))
    say(f"Wrote {out}")


def _check_inspect(out: Path) -> None:
    if out.suffix != INSPECT_SUFFIX:
        raise UsageError(
            f"Inspect knows its logs by their ending. Give an --out that ends in {INSPECT_SUFFIX}."
        )
    if find_spec("inspect_ai") is None:
        raise UsageError("This format needs Inspect AI. Install the extra: rngbench-static-eval[inspect].")
