"""The same processes and the same gRPC, with no container. Only for code that the user trusts."""

import os
import selectors
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from rngbench_game.games import game_folders
from rngbench_policy.protocol import SOCKET_VARIABLE
from rngbench_runner.episode.job import Job
from rngbench_runner.sandbox.process import STDERR, STDOUT, Process, Stage, State, model_env


class LocalProcess(Process):
    def __init__(self, arguments: list[str], env: dict[str, str], folder: str, log_limit: int) -> None:
        super().__init__(log_limit)
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", *arguments],
            cwd=folder,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()

    def _frames(self) -> Iterator[tuple[int, bytes]]:
        assert self._child.stdout and self._child.stderr
        with selectors.DefaultSelector() as pipes:
            pipes.register(self._child.stdout, selectors.EVENT_READ, STDOUT)
            pipes.register(self._child.stderr, selectors.EVENT_READ, STDERR)
            while pipes.get_map():
                for pipe, _ in pipes.select():
                    if data := os.read(pipe.fd, 65536):
                        yield pipe.data, data
                    else:
                        pipes.unregister(pipe.fileobj)
        self._child.wait()

    def _write(self, data: bytes) -> None:
        assert self._child.stdin
        self._child.stdin.write(data)
        self._child.stdin.flush()

    def _state(self) -> State:
        return State(self._child.returncode)


@contextmanager
def local_stage(job: Job) -> Iterator[Stage]:
    assert job.submission.target, "an image never runs outside a container"
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rngbench-"))
        env = {**os.environ, SOCKET_VARIABLE: f"{scratch}/policy.sock"}

        def start(arguments: list[str], folder: str, extra_env: dict[str, str]) -> LocalProcess:
            process = LocalProcess(arguments, env | extra_env, folder, job.limits.log_tail)
            cleanup.callback(process.kill)
            return process

        relay, policy_env = None, {"PYTHONUNBUFFERED": "1", **job.surroundings.env}
        if job.model is not None:
            env.pop(job.model.api_key_env, None)
            relay = start(
                ["rngbench_policy.relay", "0", str(job.model.settings.max_request_bytes)], scratch, {}
            )
            policy_env |= model_env(int(relay.first_line()), job.model.settings.name)
        folder = job.submission.folder or str(game_folders()[job.setup.panel.game])
        policy = start(["rngbench_runner.sandbox.local_policy", job.submission.target], folder, policy_env)
        game = start(["rngbench_game"], scratch, {"TMPDIR": scratch})
        yield Stage(game, policy, relay, images={}, enforced={})
