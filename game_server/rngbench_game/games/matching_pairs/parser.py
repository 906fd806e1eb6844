"""Reads a cell from a reply, with upstream's answers, in linear time."""

import re

from rngbench_game.text import without_spans

# Asterisks before the word need no rule of their own: the last of them is the one non-letter.
_MARKER = re.compile(r"(?: \A | [^a-z] ) action \*{0,}+ \s*+ :", re.IGNORECASE | re.VERBOSE)
_CELL = re.compile(r"\s*+ \*{0,}+ \s*+ (?P<row>[a-z]) \s*+ (?P<col>[A-Z]) (?![A-Za-z])", re.VERBOSE)


def read_cell(reply: str, rows: int, cols: int) -> int | None:
    """The cell's index in reading order, or None for a parse failure."""
    text = without_spans(reply, "think")
    last_marker_end = max((marker.end() for marker in _MARKER.finditer(text)), default=None)
    if last_marker_end is None or not (cell := _CELL.match(text, last_marker_end)):
        return None
    row, col = ord(cell["row"]) - ord("a"), ord(cell["col"]) - ord("A")
    return row * cols + col if row < rows and col < cols else None
