"""Commands that print what an operator publishes."""

from pathlib import Path
from typing import Annotated

import typer

from rngbench_game.holdout import commitment
from rngbench_runner.sealing.keys import public_pem, signing_key
from rngbench_runner.secret import new_secret, read_secret


def key() -> None:
    """Print your public key, which others give to `verify --key`."""
    print(public_pem(signing_key().public_key()), end="")


def secret(file: Annotated[Path, typer.Argument(help="The secret's file; made if it is missing.")]) -> None:
    """Print the commitment to a held-out secret. Publish it before play, and the file afterwards."""
    print(commitment(read_secret(file if file.exists() else new_secret(file))))
