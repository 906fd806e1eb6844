"""`rngbench eval`."""

import itertools
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

from rngbench_game.errors import EXIT_CODES, UsageError
from rngbench_runner.cli import options
from rngbench_runner.cli.options import option
from rngbench_runner.cli.progress import play_with_progress
from rngbench_runner.cli.report import print_results, say
from rngbench_runner.cli.request import request_of
from rngbench_runner.episode.evaluate import evaluate as evaluate_job
from rngbench_runner.episode.partial import JOURNAL, partial_of, stored_request
from rngbench_runner.episode.request import Request, make_job
from rngbench_runner.files import default_out, require_free
from rngbench_runner.fleet import load_fleet
from rngbench_runner.gateway.config import TokenParameter
from rngbench_runner.log import log
from rngbench_runner.sandbox.engine import info, is_available
from rngbench_runner.secret import new_secret
from rngbench_runner.sizes import parse_size

POLICY, BOARDS, MODEL, SANDBOX = "Policy", "Held-out boards", "Model", "Sandbox"
LIMITS = "Limits (`rngbench fleet` shows the defaults)"
Pull = Literal["never", "missing", "always"]


def _size(description: str, group: str = LIMITS) -> Any:
    return option(group, description, parser=parse_size, metavar="SIZE")


def evaluate(
    context: typer.Context,
    panel: options.Panel = None,
    out: options.Out = None,
    fleet: options.Fleet = None,
    source: options.Source = None,
    engine: options.Engine = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Games at once; by default all.")] = None,
    resume: Annotated[Path | None, typer.Option(help="Continue this run from its journal.")] = None,
    image: Annotated[str | None, option(POLICY, "A tag, a digest or a `docker save` archive.")] = None,
    name: Annotated[str | None, option(POLICY, "What the results and the seal call the policy.")] = None,
    pull: Annotated[Pull | None, option(POLICY, "When to pull the image; by default if missing.")] = None,
    reference: Annotated[str | None, option(POLICY, "A policy of the panel's roster.")] = None,
    policy: Annotated[
        str | None, option(POLICY, "MODULE:FUNCTION in this folder; needs --no-sandbox.")
    ] = None,
    no_sandbox: Annotated[
        bool, option(POLICY, "Use local processes. Never for images.", "--no-sandbox")
    ] = False,
    holdout: Annotated[bool, option(BOARDS, "Play secret seeds, fresh by default.", "--holdout")] = False,
    secret_file: Annotated[Path | None, option(BOARDS, "Derive the seeds from this secret.")] = None,
    repeats: Annotated[int | None, option(BOARDS, "Play this many boards for each of the panel's.")] = None,
    model: Annotated[str | None, option(MODEL, "The model's name at the endpoint.")] = None,
    base_url: Annotated[str | None, option(MODEL, "An OpenAI-compatible URL, ending in /v1.")] = None,
    api_key_env: Annotated[
        str | None, option(MODEL, "The key's variable; by default OPENAI_API_KEY.")
    ] = None,
    temperature: Annotated[float | None, option(MODEL, "Departs from the panel's decoding.")] = None,
    no_temperature: Annotated[bool, option(MODEL, "Send none. A departure.", "--no-temperature")] = False,
    max_tokens: Annotated[int | None, option(MODEL, "Departs from the panel's decoding.")] = None,
    token_parameter: Annotated[
        TokenParameter | None, option(MODEL, "The name to send the cap under.")
    ] = None,
    merge_user_messages: Annotated[
        bool, option(MODEL, "Join user messages in a row. A departure.", "--merge-user-messages")
    ] = False,
    extra_body: Annotated[str | None, option(MODEL, "JSON to add to each request. A departure.")] = None,
    endpoint_timeout: Annotated[float | None, option(MODEL, "Seconds for one call; by default 1800.")] = None,
    max_model_calls: Annotated[int | None, option(MODEL, "The episode's budget of calls.")] = None,
    max_model_tokens: Annotated[int | None, option(MODEL, "The episode's budget of tokens.")] = None,
    max_request_bytes: Annotated[int | None, _size("The largest request; by default 8m.", MODEL)] = None,
    runtime: Annotated[str | None, option(SANDBOX, "Another container runtime, such as runsc.")] = None,
    gpus: Annotated[str | None, option(SANDBOX, "all, a number, or device=ID[,ID...].")] = None,
    mount: Annotated[list[str] | None, option(SANDBOX, "A folder, read-only.", metavar="DIR:PATH")] = None,
    env: Annotated[list[str] | None, option(SANDBOX, "A variable.", metavar="NAME=VALUE")] = None,
    startup_timeout: Annotated[float | None, option(LIMITS, "Seconds until the policy listens.")] = None,
    reply_timeout: Annotated[float | None, option(LIMITS, "Seconds for one reply.")] = None,
    episode_timeout: Annotated[float | None, option(LIMITS, "Seconds for the whole panel.")] = None,
    game_cpu_seconds: Annotated[float | None, option(LIMITS, "CPU that replies may cost the game.")] = None,
    episode_bytes: Annotated[int | None, _size("All replies together.")] = None,
    memory: Annotated[int | None, _size("Memory, with no swap.")] = None,
    cpus: Annotated[float | None, option(LIMITS, "CPU cores.")] = None,
    processes: Annotated[int | None, option(LIMITS, "Processes and threads.")] = None,
    open_files: Annotated[int | None, option(LIMITS, "Open files for each process.")] = None,
    scratch: Annotated[int | None, _size("/tmp.")] = None,
    shm: Annotated[int | None, _size("/dev/shm.")] = None,
    socket_volume: Annotated[int | None, _size("The socket's folder.")] = None,
    log_tail: Annotated[int | None, _size("How much of the policy's output is kept.")] = None,
    image_bytes: Annotated[int | None, _size("The unpacked image.")] = None,
) -> None:
    """Play a policy on one panel, and seal the run. With no policy given, play the reference."""
    if resume is None:
        request = request_of(context.params)
        out = out or default_out(load_fleet(fleet).panel(panel).name)
        _require_unused(out)
        request = _with_fresh_secret(_with_fallback(request), holdout)
    else:
        resume = resume.absolute().with_name(resume.absolute().name.removesuffix(".partial"))
        request, out = request_of(context.params, _stored(resume, holdout)), out or _resumed_out(resume)
        if out.absolute() != resume:
            _require_unused(out)
    _play(request, out, resume)


def _play(request: Request, out: Path, resume: Path | None) -> None:
    if not request.no_sandbox:
        info()
    job = make_job(request, out)
    try:
        results = evaluate_job(job, request, out.absolute(), play_with_progress, resume)
        print_results(results)
        if job.submission.refusal:
            say(f"Image: {request.image}")
        say(f"Sealed in {out}")
    finally:
        if (partial_of(out.absolute()) / JOURNAL).exists():
            say(f"The replies so far are kept. Continue with: rngbench eval --resume {out}")
    if "failure" in results:
        raise typer.Exit(EXIT_CODES[results["failure"]["blame"]])


def _require_unused(out: Path) -> None:
    require_free(out)
    if not out.absolute().name or out.resolve() == Path.cwd():
        raise UsageError("--out must name a new folder, not the current one.")
    if partial_of(out.absolute()).exists():
        raise UsageError(f"{out} has an unfinished run. Use --resume {out}, or choose another --out.")


def _with_fallback(request: Request) -> Request:
    is_ours = not (request.image or request.policy or request.runtime or request.gpus or request.mounts)
    if request.no_sandbox or not is_ours or is_available():
        return request
    log("no Docker engine: playing our own policy in local processes, with no sandbox", "warning")
    return msgspec.structs.replace(request, no_sandbox=True)


def _with_fresh_secret(request: Request, holdout: bool) -> Request:
    if request.secret_file or not holdout:
        return request
    path = new_secret()
    log("made a fresh secret; keep it in order to reveal it", file=str(path))
    return msgspec.structs.replace(request, secret_file=str(path))


def _stored(folder: Path, holdout: bool) -> Request:
    if not (folder.exists() or partial_of(folder).exists()):
        raise UsageError(f"There is no run at {folder}. Give --resume the folder that was its --out.")
    if not (partial_of(folder) / JOURNAL).exists():
        raise UsageError(
            f"{folder} has no journal to resume. A completed run needs none, "
            "and a policy's own failure stands: it cannot be resumed."
        )
    stored = stored_request(folder)
    if holdout and not stored.secret_file:
        raise UsageError(f"{folder} was played on the frozen boards. Drop --holdout, or start a new run.")
    # RNGBENCH_SOURCE may have been set since; it must not switch the engine.
    engine = stored.engine or ("native" if stored.source else "builtin")
    return msgspec.structs.replace(stored, engine=engine)


def _resumed_out(folder: Path) -> Path:
    """A sealed folder is never altered, so the run goes on beside it."""
    if not (folder.exists() and any(folder.iterdir())):
        return folder
    names = (f"{folder.name}-resumed{number if number > 1 else ''}" for number in itertools.count(1))
    return next(path for path in map(folder.with_name, names) if not path.exists())
