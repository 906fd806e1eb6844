"""Writes a working submission."""

import os
from pathlib import Path

from rngbench_game.errors import UsageError

# examples/minimal is what `init` writes, and a test keeps the two equal.
TEMPLATE = Path(__file__).with_name("template")
FILES = ("Dockerfile", "my_policy.py")


def write_submission(folder: Path) -> None:
    """The folder may hold other files. If one of ours is there, nothing is written."""
    if blocking := [
        path for path in (folder, *folder.parents) if os.path.lexists(path) and not path.is_dir()
    ]:
        raise UsageError(f"{blocking[0]} is not a folder. Choose another place.")
    if taken := [name for name in FILES if os.path.lexists(folder / name)]:
        raise UsageError(
            f"{folder} already has {' and '.join(taken)}, and nothing is ever overwritten. "
            "Choose another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        with (folder / name).open("xb") as file:
            file.write((TEMPLATE / name).read_bytes())
        # COPY keeps the mode, and the sandbox's uid must read the file whatever the author's umask.
        (folder / name).chmod(0o644)
