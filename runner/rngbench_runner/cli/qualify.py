"""`rngbench qualify`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from rngbench_game.errors import UsageError
from rngbench_game.text import show
from rngbench_runner import qualification
from rngbench_runner.cli import options
from rngbench_runner.cli.options import absolute
from rngbench_runner.cli.report import print_table, say
from rngbench_runner.episode.request import Request
from rngbench_runner.files import default_out
from rngbench_runner.source import require_chosen_engine


def qualify(
    panel: options.Panel = None,
    image: Annotated[str | None, typer.Option(help="A candidate, for frozen and held-out boards.")] = None,
    name: Annotated[str | None, typer.Option(help="What the record calls the candidate.")] = None,
    out: options.Out = None,
    fleet: options.Fleet = None,
    source: options.Source = None,
    engine: options.Engine = None,
    runtime: options.Runtime = None,
) -> None:
    """Show that one panel works on one engine, in real containers, and seal the record."""
    require_chosen_engine(source, engine)
    request = Request(
        panel=panel,
        fleet=absolute(fleet),
        name=name,
        source=absolute(source),
        engine=engine,
        image=image,
        runtime=runtime,
    )
    out = out or default_out("qualification")
    record = qualification.qualify(request, out.absolute())
    _print_record(record)
    say(f"Sealed in {out}")
    if record["reasons"]:
        raise typer.Exit(1)


def verify_and_print_qualification(
    folder: Path, key: Ed25519PublicKey, secret: str | None, commitment: str | None
) -> None:
    if secret or commitment:
        raise UsageError(f"To check held-out seeds, verify {folder}/runs/{qualification.HELD_OUT}.")
    _print_record(qualification.verify_qualification(folder, key))


def _print_record(record: dict[str, Any]) -> None:
    rows = ([c["check"], "pass" if c["passed"] else "FAIL", c["detail"][:60]] for c in record["checks"])
    print_table(["check", "", ""], rows, text_columns=3)
    say()
    if candidate := record.get("candidate"):
        say(f"Candidate {candidate['name'] or candidate['image']}")
        say(f"  frozen boards:   {show(candidate['frozen'])}")
        say(f"  held-out boards: {show(candidate['holdout'])}")
    say(f"Panel {record['panel']} on the {record['engine']} engine. Verdict: {record['verdict']}.")
    for reason in record["reasons"]:
        say(f"- {reason}")
