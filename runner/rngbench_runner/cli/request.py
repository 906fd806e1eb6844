"""From the options of `rngbench eval`, by parameter name, to a Request."""

from pathlib import Path
from typing import Any

import msgspec

from rngbench_game.errors import UsageError
from rngbench_game.panel import Limits
from rngbench_runner.cli.options import absolute
from rngbench_runner.episode.request import Request, optional_path
from rngbench_runner.gateway.config import ModelOptions
from rngbench_runner.sandbox.images.submitted import is_archive


def request_of(given: dict[str, Any], stored: Request | None = None) -> Request:
    """The options that were given replace those of `stored`, which is the run being resumed."""
    image, policy, model = (given.get(name) for name in ("image", "policy", "model"))
    if "" in (image, policy, model):  # an unset shell variable must not score the reference instead
        raise UsageError("--image, --policy and --model cannot be empty.")
    model_options = {name: given.get(name) for name in ModelOptions.__struct_fields__}
    fields = {name: given.get(name) for name in Request.__struct_fields__} | {
        **{name: absolute(optional_path(given.get(name))) for name in ("fleet", "source", "secret_file")},
        "image": absolute(Path(image)) if image and is_archive(image) else image,
        "policy_folder": policy and str(Path.cwd()),
        "mounts": [absolute(Path(pair)) for pair in given.get("mount") or []],
        "env": list(given.get("env") or []),
        "limits": {name: given.get(name) for name in Limits.__struct_fields__},
        "model": model_options | {"name": model, "extra_body": _json_object(given.get("extra_body"))},
    }
    try:
        return msgspec.convert(_merged(msgspec.to_builtins(stored or Request()), fields), Request)
    except msgspec.ValidationError as error:
        raise UsageError(f"An option is out of range: {error}.") from None


def _merged(base: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in fields.items():
        if name in ("limits", "model"):
            merged[name] = _merged(base.get(name, {}), value)
        elif value is not None and value is not False and value != []:
            merged[name] = value
    return merged


def _json_object(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.MsgspecError, RecursionError):
        raise UsageError("""--extra-body takes a JSON object, such as '{"seed": 1}'.""") from None
