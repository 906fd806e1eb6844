"""What both native adapters need in order to run the user's checkout of upstream."""

import importlib
import logging
import sys
import threading
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from rngbench_game.session import Session

P = ParamSpec("P")
T = TypeVar("T")
_import_lock = threading.Lock()


class Escape(BaseException):
    """Carries our error past upstream, whose handlers would score the game so far or drop history."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def shielded(function: Callable[P, T]) -> Callable[P, T]:
    """Marks our code that upstream calls."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            raise Escape(error) from error

    return call


class UpstreamClient:
    model = "policy"

    def __init__(self, session: Session) -> None:
        self.session = session
        self.extra_params: dict[str, Any] = {}
        self.extra_body: dict[str, Any] = {}

    @shielded
    def chat(self, messages: list[dict[str, Any]]) -> dict[str, Any]:
        # Reasoning is withheld: upstream's maze would play from it when the text is blank.
        return {"content": self.session.generate(messages, _role_and_parts), "reasoning": None}


def _role_and_parts(message: dict[str, Any]) -> tuple[str, list[str]]:
    content = message["content"]
    return message["role"], [content] if isinstance(content, str) else [part["text"] for part in content]


def unpack_source(files: Mapping[str, str], folder: Path) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def import_upstream(folder: Path, module: str) -> Any:
    with _import_lock:
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        # Upstream logs seeds and raw replies under its module's name.
        logging.getLogger(module).disabled = True
        return importlib.import_module(module)
