"""A whole policy, for both panels. Replace `generate` with your own."""

import re
from string import ascii_uppercase

from rngbench_policy import Message, Params


def generate(messages: list[Message], params: Params) -> str:
    """Called from several threads, one a game, and always with that game's whole dialogue."""
    prompts = [message["content"] for message in messages if message["role"] == "user"]
    is_maze = any("Your cell position:" in prompt for prompt in prompts)
    action = follow_wall(prompts) if is_maze else pick_card(prompts)
    return f"Thought: I choose {action}.\nAction: {action}"


def pick_card(prompts: list[str]) -> str:
    """Matching Pairs: remember every card shown, and take a known pair before trying a new card."""
    grids = [grid for prompt in prompts if (grid := read_grid(prompt))]
    seen = {cell: mark for grid in grids for cell, mark in grid.items() if mark not in ("*", "")}
    hidden = [cell for cell, mark in grids[-1].items() if mark == "*"]
    known = [seen[cell] for cell in hidden if cell in seen]
    on_show = [mark for mark in grids[-1].values() if mark not in ("*", "")]
    wanted = on_show or [symbol for symbol in known if known.count(symbol) == 2]
    choices = [cell for cell in hidden if seen.get(cell) in wanted] or [c for c in hidden if c not in seen]
    return choices[0]


def read_grid(text: str) -> dict[str, str]:
    """Each cell's mark: a symbol, `*` for a hidden card, or nothing for a removed one."""
    return {
        row + column: mark.strip()
        for row, marks in re.findall(r"^([a-z]) \[(.*)\]$", text, re.MULTILINE)
        for column, mark in zip(ascii_uppercase, marks.split("]["), strict=False)
    }


def follow_wall(prompts: list[str]) -> str:
    """The maze: keep the right hand on the wall."""
    views = [prompt for prompt in prompts if "Your cell position:" in prompt]
    *before, (cell, facing) = re.findall(r"Your cell position: (.*) \| Facing: (\w)", "\n".join(views[-2:]))
    open_sides = re.findall(r"^  ([NESW])\w+ ?: OPEN", views[-1], re.MULTILINE)
    has_just_arrived = not before or before[0][0] != cell
    right = {"N": "E", "E": "S", "S": "W", "W": "N"}[facing]
    if has_just_arrived and right in open_sides:
        return "turn_right"
    return "move_forward" if facing in open_sides else "turn_left"
