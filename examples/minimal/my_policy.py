"""A whole Matching Pairs policy. It remembers each card that the dialogue showed it."""

import re
from string import ascii_uppercase


def read_grid(text):
    """Each cell's mark: a symbol, `*` for a hidden card, or nothing for a removed one."""
    return {
        row + column: mark.strip()
        for row, marks in re.findall(r"^([a-z]) \[(.*)\]$", text, re.MULTILINE)
        for column, mark in zip(ascii_uppercase, marks.split("]["), strict=False)
    }


def generate(messages, params):
    """Called from several threads, one a game, and always with that game's whole dialogue."""
    grids = [grid for m in messages if m["role"] == "user" and (grid := read_grid(m["content"]))]
    seen = {cell: mark for grid in grids for cell, mark in grid.items() if mark not in ("*", "")}
    hidden = [cell for cell, mark in grids[-1].items() if mark == "*"]
    known = [seen[cell] for cell in hidden if cell in seen]
    on_show = [mark for mark in grids[-1].values() if mark not in ("*", "")]
    wanted = on_show or [symbol for symbol in known if known.count(symbol) == 2]
    choices = [cell for cell in hidden if seen.get(cell) in wanted] or [c for c in hidden if c not in seen]
    return f"Thought: I pick {choices[0]}.\nAction: {choices[0]}"
