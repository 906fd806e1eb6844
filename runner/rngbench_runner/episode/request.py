"""Turns what the operator asked for into a Job, refusing what cannot work before anything is played."""

import re
from pathlib import Path
from typing import Literal

import msgspec

from rngbench_game.errors import EpisodeFailed, UsageError
from rngbench_game.holdout import Holdout, commitment, holdout_tasks
from rngbench_game.panel import MAX_EPISODE_BYTES, MAX_TASKS, Engine, Limits, Panel
from rngbench_game.records import EngineName, Record
from rngbench_game.referee import Setup
from rngbench_runner.episode.job import Job, Submission, Surroundings
from rngbench_runner.fleet import PanelEntry, load_fleet
from rngbench_runner.gateway.config import ModelOptions, model_access
from rngbench_runner.sandbox import engine as docker_engine
from rngbench_runner.sandbox.extras import parse_env, parse_gpus, parse_mounts
from rngbench_runner.sandbox.images.submitted import resolve_image
from rngbench_runner.secret import read_secret
from rngbench_runner.source import choose_engine

CHAT_POLICY = "rngbench_policy.chat:generate"


class Request(Record, frozen=True, omit_defaults=True):
    """The options of `rngbench eval`. Paths are absolute, so that a resumed run finds them."""

    panel: str | None = None
    fleet: str | None = None
    name: str | None = None
    source: str | None = None
    engine: EngineName | None = None
    image: str | None = None
    pull: Literal["never", "missing", "always"] = "missing"
    reference: str | None = None
    policy: str | None = None
    policy_folder: str | None = None
    no_sandbox: bool = False
    runtime: str | None = None
    gpus: str | None = None
    mounts: list[str] = []
    env: list[str] = []
    # Boards are held out if there is a secret.
    secret_file: str | None = None
    repeats: int = 1
    concurrency: int | None = None
    limits: dict[str, int | float] = {}
    model: ModelOptions = ModelOptions()


def make_job(request: Request, out: Path) -> Job:
    _check_combination(request)
    entry = load_fleet(optional_path(request.fleet)).panel(request.panel)
    panel = entry.definition()
    engine, source_files = choose_engine(panel.source, optional_path(request.source), request.engine)
    setup = _setup(request, panel, engine)
    limits = _limits(request, panel)
    model = model_access(request.model, setup)
    private = [out, *map(Path, filter(None, [request.secret_file]))]
    surroundings = Surroundings(
        sandbox="none" if request.no_sandbox else "docker",
        runtime=request.runtime,
        gpus=parse_gpus(request.gpus),
        mounts=parse_mounts(request.mounts, private),
        env=parse_env(request.env, model.api_key() if model else None),
    )
    if not request.no_sandbox:
        docker_engine.check_runtime(request.runtime)
    return Job(
        name=request.name,
        panel_name=entry.name,
        setup=setup,
        source_files=source_files,
        submission=_submission(request, entry, limits),
        surroundings=surroundings,
        limits=limits,
        model=model,
        concurrency=min(request.concurrency or MAX_TASKS, len(setup.tasks)),
    )


def optional_path(text: str | None) -> Path | None:
    return Path(text) if text else None


def _check_combination(request: Request) -> None:
    if sum(map(bool, (request.image, request.policy, request.reference))) > 1:
        raise UsageError("Give only one of --image, --policy and --reference.")
    if request.image and request.no_sandbox:
        raise UsageError("An image never runs outside a container. Drop --no-sandbox.")
    if request.policy and not request.no_sandbox:
        raise UsageError("--policy runs your code unconfined. Add --no-sandbox, or build an image.")
    if request.policy and not re.fullmatch(r"[\w.]+:[\w.]+", request.policy.replace(".py:", "/")):
        raise UsageError("--policy takes MODULE:FUNCTION, such as my_policy:generate for my_policy.py.")
    if request.no_sandbox and (request.runtime or request.gpus or request.mounts):
        raise UsageError("--runtime, --gpus and --mount need a container. Drop them or --no-sandbox.")
    if request.repeats != 1 and not request.secret_file:
        raise UsageError("--repeats needs --holdout: the frozen boards are the same every time.")
    if request.name is not None and not (request.name.isprintable() and 0 < len(request.name) <= 100):
        raise UsageError("A name is 1 to 100 printable characters.")


def _setup(request: Request, panel: Panel, engine: Engine) -> Setup:
    if request.secret_file is None:
        return Setup(panel, engine, None, panel.tasks)
    secret, repeats = read_secret(Path(request.secret_file)), request.repeats
    try:
        if not 1 <= repeats * len(panel.tasks) <= MAX_TASKS:
            raise ValueError(f"this panel allows 1 to {MAX_TASKS // len(panel.tasks)}")
        return Setup(
            panel, engine, Holdout(commitment(secret), repeats), holdout_tasks(panel, secret, repeats)
        )
    except ValueError as error:
        raise UsageError(f"--repeats {repeats} is out of range: {error}.") from None


def _limits(request: Request, panel: Panel) -> Limits:
    limits = msgspec.structs.asdict(panel.limits)
    # These three budget a whole episode, so they grow with its boards.
    for name, most in (
        ("episode_timeout", 30 * 86400),
        ("game_cpu_seconds", 86400),
        ("episode_bytes", MAX_EPISODE_BYTES),
    ):
        limits[name] = max(limits[name], min(limits[name] * request.repeats, most))
    try:
        return msgspec.convert(limits | request.limits, Limits)
    except msgspec.ValidationError as error:
        raise UsageError(f"A limit is out of range: {error}.") from None


def _submission(request: Request, entry: PanelEntry, limits: Limits) -> Submission:
    if request.image:
        try:
            return Submission(image_id=resolve_image(request.image, request.pull, limits.image_bytes))
        except EpisodeFailed as error:
            return Submission(refusal=error.failure)
    if request.policy:
        return Submission(target=request.policy, folder=request.policy_folder or str(Path.cwd()))
    if request.model.name and not request.reference:
        return Submission(kind="model", target=CHAT_POLICY)
    roster = entry.references()
    for reference in roster:
        if request.reference in (None, reference.name):
            return Submission(target=f"roster:{reference.function}")
    raise UsageError(f"{entry.name} has these references: {', '.join(r.name for r in roster)}.")
