"""league.toml. People type it, so each error names the entry and the key."""

import difflib
import json
import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from rngbench_game.errors import UsageError
from rngbench_game.panel import Limits
from rngbench_game.records import Record
from rngbench_runner.files import read_typed_file
from rngbench_runner.gateway.config import ModelOptions, Positive
from rngbench_runner.sandbox.images.submitted import is_archive
from rngbench_runner.sizes import parse_size

MAX_ENTRIES = 1000
MAX_NAME_CHARACTERS = 100
REFERENCE_PREFIX = "reference/"
Text = Annotated[str, Meta(min_length=1)]
T = TypeVar("T")


class EntryConfig(Record, frozen=True):
    name: str
    image: Text | None = None
    model: ModelOptions = ModelOptions()
    limits: dict[str, int | float] = {}
    concurrency: Positive | None = None
    gpus: str | Positive | None = None
    mounts: list[Text] = []
    env: dict[str, str | int] = {}


class LeagueConfig(Record, frozen=True):
    """Once read, its paths are absolute."""

    format: Literal["rngbench-league/1"] = "rngbench-league/1"
    title: Annotated[str, Meta(max_length=200)] = "RNG-Bench league"
    panels: list[Text] = []
    fleet: Text | None = None
    holdout: bool | None = None
    secret_file: Text | None = None
    repeats: Positive = 1
    pull: Literal["never", "missing", "always"] = "missing"
    runtime: Text | None = None
    limits: dict[str, int | float] = {}
    entry: list[EntryConfig] = []

    @property
    def is_held_out(self) -> bool:
        return bool(self.holdout or self.secret_file)


# In the file, an entry's model options stand beside its other keys, named as in `rngbench eval`.
_MODEL_KEYS = {"model" if field == "name" else field: field for field in ModelOptions.__struct_fields__}
_ENTRY_KEYS = {*EntryConfig.__struct_fields__, *_MODEL_KEYS}
_LEAGUE_KEYS = set(LeagueConfig.__struct_fields__)
_LIMIT_TYPES = {field.name: field.type for field in msgspec.structs.fields(Limits)}
_SIZE_KEYS = {"episode_bytes", "memory", "scratch", "shm", "socket_volume", "log_tail", "image_bytes"}


def read_league(path: Path) -> LeagueConfig:
    text, folder = read_typed_file(path, "league file"), path.absolute().parent
    with about(str(path)):
        table = _parsed(text)
        _require_known(table, _LEAGUE_KEYS)
        entries = _entries(table.pop("entry", []), folder)
        league = _converted(table | {"limits": _limits(table.get("limits", {}))}, LeagueConfig)
        if league.holdout is False and league.secret_file:
            raise UsageError("secret_file is for held-out boards. Drop it, or drop `holdout = false`.")
        if league.repeats != 1 and not league.is_held_out:
            raise UsageError("repeats needs `holdout = true`: the frozen boards are the same every time.")
        return replace(
            league,
            fleet=league.fleet and _beside(folder, "fleet", league.fleet),
            secret_file=league.secret_file and _beside(folder, "secret_file", league.secret_file),
            entry=entries,
        )


def clean_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


@contextmanager
def about(place: str) -> Iterator[None]:
    """Puts the place before a usage error, and spells the options of `eval` as the file's keys."""

    def as_key(option: re.Match[str]) -> str:
        key = {"mount": "mounts"}.get(option[1], option[1].replace("-", "_"))
        return key if key in _ENTRY_KEYS | _LEAGUE_KEYS else option[0]

    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: " + re.sub(r"(?<!\S)--([a-z-]+)", as_key, str(error))) from None


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Quoted in ASCII, which shows up curly quotes and no-break spaces.
        number = re.search(r"\(at line (\d+)", str(error))
        line = number and text.split("\n")[int(number[1]) - 1]
        advice = (
            f" The line is {line!a:.200}. Use plain spaces, and straight quotes around text." if line else ""
        )
        raise UsageError(f"This is not TOML: {error}.{advice}") from None


def _entries(tables: Any, folder: Path) -> list[EntryConfig]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError("Begin each entry with [[entry]], in double brackets.")
    if not 1 <= len(tables) <= MAX_ENTRIES:
        raise UsageError(f"A league has 1 to {MAX_ENTRIES} entries, each beginning with [[entry]].")
    entries: dict[str, EntryConfig] = {}
    for number, table in enumerate(tables, 1):
        with about(f"entry {number}" + (f" ({table['name']!r:.110})" if "name" in table else "")):
            entry = _entry(table, folder)
            if (likeness := unicodedata.normalize("NFKC", entry.name).casefold()) in entries:
                raise UsageError(f"The name is taken by {entries[likeness].name!r}. Choose another.")
            if likeness.startswith(REFERENCE_PREFIX):
                raise UsageError(f"A name cannot begin with {REFERENCE_PREFIX}, which marks the roster.")
            entries[likeness] = entry
    return list(entries.values())


def _entry(table: dict[str, Any], folder: Path) -> EntryConfig:
    _require_known(table, _ENTRY_KEYS)
    # to_builtins: TOML has dates, which the JSON of extra_body does not.
    model = {field: msgspec.to_builtins(table[key]) for key, field in _MODEL_KEYS.items() if key in table}
    if "max_request_bytes" in model:
        model["max_request_bytes"] = _size("max_request_bytes", model["max_request_bytes"])
    own = {key: value for key, value in table.items() if key not in _MODEL_KEYS}
    entry = _converted(own | {"model": model, "limits": _limits(table.get("limits", {}))}, EntryConfig)
    try:
        json.dumps(entry.model.extra_body, allow_nan=False)
    except ValueError:
        raise UsageError("extra_body cannot hold nan or inf, since it is sent as JSON.") from None
    name, image = clean_name(entry.name), entry.image and entry.image.strip()
    if not (name.isprintable() and 0 < len(name) <= MAX_NAME_CHARACTERS):
        raise UsageError(f"name must be 1 to {MAX_NAME_CHARACTERS} printable characters.")
    if not image and not entry.model.name:
        raise UsageError("Give it an image (a tag, a digest or an archive), or a model and its base_url.")
    return replace(
        entry,
        name=name,
        image=_beside(folder, "image", image) if image and is_archive(image) else image,
        mounts=[_beside(folder, "mounts", pair) for pair in entry.mounts],
    )


def _limits(table: Any) -> dict[str, int | float]:
    if not isinstance(table, dict):
        raise UsageError('limits must be a table, such as { cpus = 1, memory = "1g" }.')
    with about("limits"):
        _require_known(table, _LIMIT_TYPES)
        sized = {key: _size(key, value) if key in _SIZE_KEYS else value for key, value in table.items()}
        return {key: _converted(value, _LIMIT_TYPES[key], key) for key, value in sized.items()}


def _size(key: str, value: object) -> object:
    with about(key):
        return parse_size(value) if isinstance(value, str) else value


def _converted(value: object, model: type[T], key: str = "") -> T:
    try:
        # Not strict, so that "2" is as good as 2.
        return msgspec.convert(value, model, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        key = key or path.rstrip("`").replace("model.name", "model").removeprefix("model.")
        problem = problem.replace("Object missing required field", "It needs the key").replace(" | null", "")
        advice = " Put it in quotes." if re.match("Expected `[^`]*str`", problem) else ""
        raise UsageError((f"{key}: " if key else "") + f"{problem:.200}.{advice}") from None


def _require_known(table: dict[str, Any], known: Collection[str]) -> None:
    if (key := next((key for key in table if key not in known), None)) is None:
        return
    if key in _LEAGUE_KEYS:
        advice = "It belongs at the top of the file, above the first line in brackets."
    elif key in _LIMIT_TYPES:
        advice = f"It belongs among the limits: limits.{key} = ..."
    elif close := difflib.get_close_matches(key[:100].lower(), known, n=1):
        advice = f"Did you mean {close[0]}?"
    else:
        advice = f"The keys are: {', '.join(sorted(known))}."
    raise UsageError(f"The key {key!r:.80} is unknown here. {advice}")


def _beside(folder: Path, key: str, path: str) -> str:
    if not path.isprintable():
        raise UsageError(f"{key}: {path!r:.200} has control characters. Write it with / and not \\.")
    return str(folder / (Path(path).expanduser() if path.startswith("~/") else path))
