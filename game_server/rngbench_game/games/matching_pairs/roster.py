"""Reference policies for Matching Pairs. Each is a pure function of the dialogue.

They read only the grids, so they play both engines alike. This file is copied
into an image on its own: it imports no game code.
"""

import random
import re
from functools import lru_cache
from typing import NamedTuple

from rngbench_policy import Message, Params

REMEMBERED_VIEWS = 36  # a round shows three grids
_ROW = re.compile(r"^([a-z]) (\[.*\])$", re.MULTILINE)


class View(NamedTuple):
    hidden: tuple[str, ...]
    gone: tuple[str, ...]
    shown: dict[str, str]


def perfect_memory(messages: list[Message], params: Params) -> str:
    """Takes a known pair if there is one, and otherwise the next unseen card in reading order."""
    choice, unseen = _recall(_views(messages))
    return _reply(choice or unseen[0])


def bounded_memory(messages: list[Message], params: Params) -> str:
    """Remembers the last twelve rounds, and explores at random."""
    views = _views(messages)
    choice, unseen = _recall(views[-REMEMBERED_VIEWS:])
    return _reply(choice or _dice(views).choice(unseen))


def random_flips(messages: list[Message], params: Params) -> str:
    views = _views(messages)
    return _reply(_dice(views).choice(views[-1].hidden))


def unruly(messages: list[Message], params: Params) -> str:
    """Plays well for 21 replies in every 30, and breaks each rule in the other nine."""
    now = _views(messages)[-1]
    gone, shown = (_reply(next(iter(cells), "zZ")) for cells in (now.gone, now.shown))
    unreadable = ["", "aA", "Action: AA", "<think>Action: aA</think>", "Action: zZ", "Action: aAa"]
    misdeeds = [shown, gone, shown, *unreadable]
    beat = sum(message["role"] == "assistant" for message in messages) % 30
    return misdeeds[beat - 21] if beat >= 21 else perfect_memory(messages, params)


def _recall(views: list[View]) -> tuple[str | None, list[str]]:
    """The card that memory calls for, if any, and the hidden cards that it has not seen."""
    faces = {cell: face for view in views for cell, face in view.shown.items()}
    now = views[-1]
    unseen = [cell for cell in now.hidden if cell not in faces]
    first_with_face: dict[str, str] = {}
    for cell in now.hidden:
        if (face := faces.get(cell)) is None:
            continue
        if face in now.shown.values():
            return cell, unseen
        if not now.shown and first_with_face.setdefault(face, cell) != cell:
            return first_with_face[face], unseen
    return None, unseen


def _views(messages: list[Message]) -> list[View]:
    return [view for m in messages if m["role"] == "user" and (view := _read_grid(m["content"]))]


@lru_cache(maxsize=65536)
def _read_grid(content: str) -> View | None:
    marks = {
        row + chr(ord("A") + col): mark.strip()
        for row, slots in _ROW.findall(content)
        for col, mark in enumerate(slots[1:-1].split("]["))
    }
    if not marks:
        return None
    return View(
        hidden=tuple(cell for cell, mark in marks.items() if mark == "*"),
        gone=tuple(cell for cell, mark in marks.items() if not mark),
        shown={cell: mark for cell, mark in marks.items() if mark not in ("*", "")},
    )


def _dice(views: list[View]) -> random.Random:
    return random.Random(f"{len(views)} {[view.shown for view in views[-3:]]}")


def _reply(cell: str) -> str:
    return f"Thought: I pick {cell}.\nAction: {cell}"
