"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rngbench_game.records import EngineName

Panel = Annotated[str | None, typer.Option("--panel", help="A panel of the fleet; by default the first.")]
Fleet = Annotated[
    Path | None, typer.Option("--fleet", help="Your own fleet file, for other sizes and seeds.")
]
Out = Annotated[Path | None, typer.Option("--out", help="A new folder; by default one under runs/.")]
Source = Annotated[
    Path | None,
    typer.Option("--source", envvar="RNGBENCH_SOURCE", help="A checkout of upstream, for the native engine."),
]
Engine = Annotated[
    EngineName | None, typer.Option("--engine", help="By default native with a checkout, else builtin.")
]
Runtime = Annotated[str | None, typer.Option("--runtime", help="Another container runtime, such as runsc.")]
Key = Annotated[Path | None, typer.Option("--key", help="The public key to trust; by default your own.")]


def option(group: str, description: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=description, rich_help_panel=group, show_default=False, **settings)


def absolute(path: Path | None) -> str | None:
    return None if path is None else str(path.expanduser().absolute())
