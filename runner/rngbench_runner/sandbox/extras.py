"""What an operator may add to a policy's container: folders, GPUs and variables."""

import os
import posixpath
import re
import stat
from pathlib import Path, PurePosixPath

from rngbench_game.errors import UsageError
from rngbench_runner.home import home

RESERVED_PATHS = ("/proc", "/sys", "/dev", "/run", "/var/run", "/tmp")
RESERVED_VARIABLES = re.compile(r"RNGBENCH_SOCKET|COWORLD_PLAYER_WS_URL")
RUN_FILES = {"seal.json", "replay.jsonl.gz", "journal.jsonl"}


def parse_gpus(text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"all|[1-9]\d{0,2}|device=[\w:-]+(,[\w:-]+)*", text, re.ASCII):
        raise UsageError("--gpus takes `all`, a number, or `device=ID[,ID...]`.")
    return text


def parse_env(pairs: list[str], api_key: str | None) -> dict[str, str]:
    env = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise UsageError("--env takes NAME=VALUE. Nothing is copied from your own environment.")
        if RESERVED_VARIABLES.fullmatch(name):
            raise UsageError(f"--env cannot set {name}, which belongs to the runner.")
        if api_key and len(api_key) >= 8 and api_key in value:
            raise UsageError(f"--env {name} holds your API key. Drop it: the gateway adds the key.")
        env[name] = value
    return env


def parse_mounts(pairs: list[str], private: list[Path]) -> dict[str, str]:
    """`private` holds the paths, beyond the operator's own folder, that a policy must never see."""
    mounts: dict[str, str] = {}
    for pair in pairs:
        source, _, target = pair.removesuffix(":ro").rpartition(":")
        if not source or not target.startswith("/"):
            raise UsageError(f"--mount takes DIR:PATH, such as ./weights:/model, not {pair}.")
        target = posixpath.normpath("/" + target.lstrip("/"))
        if target in ("/", *mounts) or any(map(PurePosixPath(target).is_relative_to, RESERVED_PATHS)):
            raise UsageError(f"--mount cannot use {target}, which is taken. Try a path such as /model.")
        folder = Path(source).expanduser().resolve()
        if not folder.is_dir():
            raise UsageError(f"--mount needs a folder, and {source} is not one.")
        if (problem := _danger_in(folder, private)) is not None:
            raise UsageError(f"--mount {source} is refused: it {problem}. Mount only the model's files.")
        mounts[target] = str(folder)
    return mounts


def _danger_in(folder: Path, private: list[Path]) -> str | None:
    credentials = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    for path in (path.resolve() for path in (home(), credentials, *private)):
        if path.is_relative_to(folder) or folder.is_relative_to(path):
            return f"would show {path}, which is for keys, secrets or runs"
    secrets = [path.stat() for path in (*private, *home().rglob("*")) if path.is_file()]

    def unreadable(error: OSError) -> None:
        raise UsageError(f"--mount cannot check {error.filename}: {error.strerror}. Make it readable.")

    for parent, _, names in os.walk(folder, onerror=unreadable):
        for path in (Path(parent, name) for name in names):
            found = path.lstat()
            if not (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)):
                return f"holds a socket, pipe or device, {path}"
            if path.name in RUN_FILES:
                return f"holds a run folder, {parent}"
            if any(os.path.samestat(found, secret) for secret in secrets):
                return f"holds {path}, a link to a key or a secret"
    return None
