"""fleet.json: the one index of panels."""

import json
import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from rngbench_game.errors import UsageError
from rngbench_game.games import load_game
from rngbench_game.panel import MAX_CAP, MAX_TASKS, Limits, Panel, Sha256, SourcePin
from rngbench_game.records import Decoding, Metrics, Record, Task
from rngbench_runner.files import read_typed_file

CUSTOM = "custom"


class TaskEntry(Record, frozen=True):
    rows: int
    cols: int
    seed: Annotated[int, Meta(ge=0)]
    id: str | None = None
    cap: Annotated[int, Meta(ge=1, le=MAX_CAP)] | None = None
    board_sha256: Sha256 | None = None

    def resolve(self, game: str) -> Task:
        task_id = self.id or f"{self.rows}x{self.cols}-seed{self.seed}"
        try:
            task = load_game(game).task(task_id, self.rows, self.cols, self.seed, self.cap)
        except ValueError as error:
            raise ValueError(f"task {task_id:.80}: {error}") from None
        return msgspec.structs.replace(task, board_sha256=self.board_sha256 or task.board_sha256)


class Expected(Record, frozen=True):
    score: float
    diagnostics: Metrics
    response_counts: list[int]


class RosterEntry(Record, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[a-z0-9-]{1,40}$")]
    # In the game's roster.py.
    function: Annotated[str, Meta(pattern=r"^[a-z_]{1,40}$")]
    description: str = ""
    expected: Expected | None = None


class PanelEntry(Record, frozen=True):
    """What is left out is taken from the released panel of the same game."""

    name: Annotated[str, Meta(max_length=50)]
    game: str
    tasks: Annotated[list[TaskEntry], Meta(min_length=1, max_length=MAX_TASKS)]
    description: str = ""
    attribution: str = ""
    notes: list[str] = []
    metric: str | None = None
    decoding: Decoding | None = None
    retries: Literal[2] = 2
    limits: Limits | None = None
    source: SourcePin | None = None
    roster: list[RosterEntry] = []
    # Every digest released under this name. Only the shipped file's list counts.
    released_digests: list[Sha256] = []

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "name", name := _tidy(self.name))
        # It becomes a folder's name.
        if not name.isprintable() or not re.fullmatch(r"[^./\\][^/\\]*", name):
            raise ValueError("a panel's name is printable text, with no slash and no dot in front")

    def definition(self) -> Panel:
        metric = load_game(self.game).metric
        base = self._released_sibling()
        decoding, limits = self.decoding or base.decoding, self.limits or base.limits
        source = self.source or base.source
        assert decoding and limits and source, "the shipped fleet states every field"
        tasks = [task.resolve(self.game) for task in self.tasks]
        return Panel(self.game, self.metric or metric, tasks, decoding, self.retries, limits, source)

    def references(self) -> list[RosterEntry]:
        """The first is the one that `eval` plays when it is given no policy."""
        inherited = self._released_sibling().roster
        return self.roster or [msgspec.structs.replace(entry, expected=None) for entry in inherited]

    def _released_sibling(self) -> "PanelEntry":
        return next(entry for entry in shipped_fleet().panels if entry.game == self.game)


class Fleet(Record, frozen=True):
    panels: Annotated[list[PanelEntry], Meta(min_length=1, max_length=32)]
    format: Literal["rngbench-fleet/1"] = "rngbench-fleet/1"
    schema: str = msgspec.field(default="", name="$schema")

    def panel(self, name: str | None) -> PanelEntry:
        """With no name, the first."""
        for entry in self.panels:
            if name is None or _tidy(name) == entry.name:
                return entry
        raise UsageError(
            f"There is no panel {name!r}. Choose from: {', '.join(p.name for p in self.panels)}."
        )


@cache
def shipped_fleet() -> Fleet:
    package = Path(__file__).parent
    # A wheel carries the file inside the package; an editable install leaves it at the top of the checkout.
    return _parse(
        next(p for folder in (package, package.parents[1]) if (p := folder / "fleet.json").exists())
    )


def load_fleet(path: Path | None) -> Fleet:
    if path is None:
        return shipped_fleet()
    fleet = _parse(path)
    for position, entry in enumerate(fleet.panels):
        try:
            if entry.name in (other.name for other in fleet.panels[:position]):
                raise ValueError("another panel has this name")
            entry.definition()
        except ValueError as error:
            raise UsageError(f"{path}: panel {entry.name}: {error}.") from None
    return fleet


def panel_label(digest: str) -> str:
    """A released panel's name. Anything else is `custom`, whatever it calls itself."""
    return next((entry.name for entry in shipped_fleet().panels if digest in entry.released_digests), CUSTOM)


def fleet_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Fleet)}


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def _parse(path: Path) -> Fleet:
    text = read_typed_file(path, "fleet file")
    try:
        return msgspec.convert(json.loads(text, object_pairs_hook=_without_repeats), Fleet)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}: {error}. `rngbench fleet --schema` prints the format.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key {key!r:.80} is given twice")
        fields[key] = value
    return fields
