"""The built-in engine's sentences. Stored replays are checked against them, so they are frozen."""

SYSTEM = """\
You are inside a maze of {size} by {size} cells, and have {cap} steps to get from its north-west corner \
to its south-east corner. Fewer steps are better.

A position is (row, column); rows count southward and columns eastward. At each step you learn only what \
lies on the four sides of your own cell. There is no map, so this dialogue is all you have to remember \
the way by.

Every action takes one step:
- turn_left and turn_right make a quarter turn on the spot.
- move_forward takes you straight on until you meet a wall, a side opening or the goal. Against a wall \
it does nothing.

Write two lines each time, and keep the first one short:
Thought: <where you are and what you intend>
Action: <one of the three actions>

After three replies in a row that name no action, one is picked for you at random."""

BEGIN = "You stand at the entrance."
RESULT = {
    "turned": "You made a quarter turn.",
    "moved": "You went straight on. Cells passed: {cells}.",
    "wall_bump": "You walked into a wall and stayed where you were.",
}
ASK = "What do you do (Thought, then Action)?"
UNREADABLE = "That reply names no action. End with a line such as `Action: turn_left`."
