"""The operator's secret for held-out boards."""

import secrets
from pathlib import Path

from rngbench_game.errors import UsageError
from rngbench_game.holdout import commitment
from rngbench_runner.files import read_typed_file
from rngbench_runner.home import private_folder

# The commitment is public, so a short secret could be found from it by search.
MIN_CHARACTERS = 32


def read_secret(path: Path) -> str:
    secret = read_typed_file(path, "secret file", limit=4096).strip()
    if len(secret) < MIN_CHARACTERS:
        raise UsageError(
            f"The secret in {path} has under {MIN_CHARACTERS} characters and could be guessed. "
            "Make one with `rngbench secret NEW_FILE`."
        )
    return secret


def new_secret(path: Path | None = None) -> Path:
    """With no path, it is kept in the private folder, named by its commitment."""
    secret = secrets.token_hex(32)
    path = path or private_folder("secrets") / f"{commitment(secret)}.secret"
    path.touch(mode=0o600, exist_ok=False)
    path.write_text(secret + "\n", encoding="utf-8")
    return path
