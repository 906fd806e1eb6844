"""The connection to the Docker engine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import docker
import docker.errors
import urllib3.exceptions

from rngbench_game.errors import EpisodeFailed, UsageError, failed

# Enough connections for many episodes at once in one process.
POOL_SIZE = 256
# What docker-py lets through when the engine stalls or goes away; requests' errors are OSErrors.
ENGINE_ERRORS = (docker.errors.DockerException, urllib3.exceptions.HTTPError, OSError)


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except docker.errors.APIError as error:
        raise failed("engine_error", f"Docker answered: {error.explanation}") from error
    except ENGINE_ERRORS as error:
        raise failed("engine_error", f"Docker is unreachable, or stalled: {error!s:.300}") from error


def connect(timeout: int | None = None) -> Any:
    """A low-level client for DOCKER_HOST or the current context."""
    seconds = os.environ.get("RNGBENCH_DOCKER_TIMEOUT", "60")
    if not seconds.isdecimal() or not int(seconds):
        raise UsageError("RNGBENCH_DOCKER_TIMEOUT must be a whole number of seconds.")
    with engine_errors():
        return docker.from_env(timeout=timeout or int(seconds), max_pool_size=POOL_SIZE).api


@cache
def api() -> Any:
    return connect()


@cache
def info() -> dict[str, Any]:
    with engine_errors():
        facts: dict[str, Any] = api().info()
    return facts


def is_available() -> bool:
    try:
        info()
    except EpisodeFailed:
        return False
    return True


def is_offline() -> bool:
    return os.environ.get("RNGBENCH_OFFLINE", "").strip().lower() not in ("", "0", "false", "no")


def find_image(reference: str) -> dict[str, Any] | None:
    with engine_errors():
        try:
            image: dict[str, Any] = api().inspect_image(reference)
        except docker.errors.NotFound:
            return None
    return image


def check_runtime(runtime: str | None) -> None:
    if runtime is not None and runtime not in (runtimes := info()["Runtimes"]):
        raise UsageError(
            f"The engine has no runtime {runtime!r}, and we never fall back to another. It has: "
            f"{', '.join(runtimes)}. gVisor must be registered with the runtime argument --host-uds=all."
        )
