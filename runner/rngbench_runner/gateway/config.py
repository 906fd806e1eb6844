"""How a model is reached and decoded, and the record of each call."""

import hashlib
import os
from collections.abc import Sequence
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from rngbench_game.errors import UsageError
from rngbench_game.panel import MIB, Seconds
from rngbench_game.records import Count, Decoding, Record
from rngbench_game.referee import Setup

TokenParameter = Literal["max_tokens", "max_completion_tokens"]
Positive = Annotated[int, Meta(ge=1)]
DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
# Default budgets, for each unit of the tasks' caps.
CALLS_PER_CAP, TOKENS_PER_CAP = 8, 100_000
PINNED_FIELDS = {
    "model",
    "messages",
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "stream",
    "n",
    "tools",
}


class ModelOptions(Record, frozen=True, omit_defaults=True):
    """As the operator gives them. None means the panel's value, or the default."""

    name: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    no_temperature: bool = False
    max_tokens: Positive | None = None
    token_parameter: TokenParameter = "max_tokens"
    merge_user_messages: bool = False
    extra_body: dict[str, Any] = {}
    endpoint_timeout: Seconds = 1800.0
    max_model_calls: Positive | None = None
    max_model_tokens: Positive | None = None
    max_request_bytes: Annotated[int, Meta(ge=1024, le=32 * MIB)] = 8 * MIB


class ModelSettings(Record, frozen=True):
    """What the seal records. The URL may be private, so only its digest is here."""

    name: str
    base_url_sha256: str
    temperature: float | None
    max_tokens: int
    token_parameter: TokenParameter
    merge_user_messages: bool
    extra_body: dict[str, Any]
    max_calls: int
    max_total_tokens: int
    max_request_bytes: int

    def departures(self, decoding: Decoding) -> dict[str, Any]:
        """Each way in which the model's requests differ from the panel's."""
        panel = msgspec.structs.asdict(decoding) | {"merge_user_messages": False, "extra_body": {}}
        return {name: getattr(self, name) for name, value in panel.items() if getattr(self, name) != value}


class ModelAccess(Record, frozen=True):
    settings: ModelSettings
    base_url: str
    api_key_env: str
    endpoint_timeout: float

    def api_key(self) -> str:
        """Read only when needed, so that no job, journal or seal can hold it."""
        key = os.environ.get(self.api_key_env, "").strip()
        if not key and self.api_key_env != DEFAULT_KEY_VARIABLE:
            raise UsageError("The variable named by --api-key-env is not set. Give its name, not the key.")
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"${self.api_key_env} holds characters that no key has. Copy the key again.")
        return key


class ModelCall(Record, frozen=True, tag="model_call"):
    """A finished call, journalled before the policy sees it, so that it is never paid for twice."""

    request_sha256: str
    content: str
    reasoning: str | None
    finish_reason: str | None
    prompt_tokens: Count | None
    completion_tokens: Count | None


def measured_usage(calls: Sequence[ModelCall]) -> dict[str, int]:
    return {
        "calls": len(calls),
        "prompt_tokens": sum(call.prompt_tokens or 0 for call in calls),
        "completion_tokens": sum(call.completion_tokens or 0 for call in calls),
        "calls_without_counts": sum(not call.prompt_tokens for call in calls),
    }


def model_access(options: ModelOptions, setup: Setup) -> ModelAccess | None:
    if options == ModelOptions():
        return None
    if not options.name or not options.base_url:
        raise UsageError("A model needs both --model NAME and --base-url URL.")
    if options.no_temperature and options.temperature is not None:
        raise UsageError("Give either --temperature or --no-temperature.")
    if pinned := PINNED_FIELDS & options.extra_body.keys():
        raise UsageError(f"--extra-body cannot set {', '.join(sorted(pinned))}. Use the option for it.")
    base_url, decoding = _clean_url(options.base_url), setup.panel.decoding
    temperature = decoding.temperature if options.temperature is None else options.temperature
    total_cap = sum(task.cap for task in setup.tasks)
    settings = ModelSettings(
        name=options.name,
        base_url_sha256=hashlib.sha256(base_url.encode()).hexdigest(),
        temperature=None if options.no_temperature else temperature,
        max_tokens=options.max_tokens or decoding.max_tokens,
        token_parameter=options.token_parameter,
        merge_user_messages=options.merge_user_messages,
        extra_body=options.extra_body,
        max_calls=options.max_model_calls or CALLS_PER_CAP * total_cap,
        max_total_tokens=options.max_model_tokens or TOKENS_PER_CAP * total_cap,
        max_request_bytes=options.max_request_bytes,
    )
    return ModelAccess(
        settings, base_url, options.api_key_env or DEFAULT_KEY_VARIABLE, options.endpoint_timeout
    )


def _clean_url(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/chat/completions")
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not url.isprintable():
        raise UsageError("--base-url must be an http or https URL, such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query:
        raise UsageError("--base-url cannot hold credentials or a query. Put the key in OPENAI_API_KEY.")
    return url
