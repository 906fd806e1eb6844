"""One episode, top to bottom. Local runs, leagues and Ray tasks all call `play_episode`."""

import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from queue import Empty, SimpleQueue

import msgspec

from rngbench_game.errors import EpisodeFailed, Failure, failed
from rngbench_game.records import GameFailed, GameOutput, Heartbeat, TaskResult
from rngbench_runner.episode.journal import Began, Ended, Journal, Staged
from rngbench_runner.log import log
from rngbench_runner.sandbox.process import Process, Stage
from rngbench_runner.sandbox.stage import open_stage

MAX_RETRIES = 2
# Failures of the infrastructure that may not happen again.
RETRIED_CODES = ("game_lost", "engine_error", "endpoint_unavailable", "endpoint_timeout")
# A dead policy shows as one of these first.
SYMPTOM_CODES = ("policy_exited", "policy_disconnected", "policy_error", "reply_timeout", "startup_timeout")
GAME_SILENCE_SECONDS = 60.0
_decode_output = msgspec.json.Decoder(GameOutput).decode


def play_episode(journal: Journal, stop: threading.Event | None = None) -> None:
    """Play what the journal lacks, and leave the outcome in it. Setting `stop` interrupts."""
    for retries_left in range(MAX_RETRIES, -1, -1):
        if journal.settled:
            return
        journal.add(Began(datetime.now(UTC).isoformat(timespec="seconds")))
        failure = _attempt(journal, stop or threading.Event())
        if failure is None or failure.code not in RETRIED_CODES or not retries_left:
            return
        log("retrying from the journal", "warning", code=failure.code, reason=failure.detail)
        time.sleep(1)


def _attempt(journal: Journal, stop: threading.Event) -> Failure | None:
    job, stage, failure = journal.job, None, None
    with ExitStack() as cleanup:
        try:
            if job.submission.refusal:
                raise EpisodeFailed(job.submission.refusal)
            if not journal.referee.all_played:
                stage = cleanup.enter_context(open_stage(job))
                journal.add(Staged(stage.images, stage.enforced))
                failure = _explained(_Match(journal, stage).play(stop), stage.policy)
        except EpisodeFailed as error:
            failure = error.failure
        # Recorded before the clean-up, so that an interrupt there cannot erase a failure.
        journal.add(Ended(failure, stage.policy.log.text() if stage else ""))
    return failure


class _Match:
    """Follows the processes of one attempt. The first ending that any of them reports is the outcome."""

    def __init__(self, journal: Journal, stage: Stage) -> None:
        self._journal, self._stage = journal, stage
        self._endings: SimpleQueue[Exception | None] = SimpleQueue()
        self._last_heard = time.monotonic()
        self._refereeing = threading.Lock()
        self._over = False

    def play(self, stop: threading.Event) -> Failure | None:
        journal, stage = self._journal, self._stage
        with ExitStack() as cleanup:
            cleanup.callback(self._close)
            stage.policy.follow(None, self._policy_ended)
            stage.game.follow(self._referee, self._game_ended)
            stage.game.send(journal.remaining_order())
            if stage.relay is not None:
                from rngbench_runner.gateway.server import Gateway

                cleanup.enter_context(Gateway(journal, stage.relay, stage.game.send, self._endings.put))
            ending = self._wait(stop)
        if isinstance(ending, EpisodeFailed):
            return ending.failure
        if ending is not None:
            raise ending
        return None

    def _wait(self, stop: threading.Event) -> Exception | None:
        # The game keeps the policy's deadlines. Silence here is therefore never the policy's fault.
        while time.monotonic() - self._last_heard < GAME_SILENCE_SECONDS:
            try:
                return self._endings.get(timeout=0.2)
            except Empty:
                if stop.is_set():
                    raise KeyboardInterrupt from None
        return failed("game_lost", f"Nothing came from the game for {GAME_SILENCE_SECONDS:g} s")

    def _referee(self, line: bytes) -> None:
        self._last_heard = time.monotonic()
        with self._refereeing:
            if self._over:
                return
            try:
                output = _decode_output(line)
                if isinstance(output, GameFailed):
                    raise EpisodeFailed(output.failure)
                if not isinstance(output, Heartbeat):
                    self._journal.add(output)
                if isinstance(output, TaskResult) and self._journal.referee.all_played:
                    self._endings.put(None)
            except msgspec.DecodeError as error:
                self._over = True
                self._endings.put(failed("game_error", f"The game wrote a malformed event: {error}"))
            except Exception as error:
                self._over = True
                self._endings.put(error)

    def _close(self) -> None:
        with self._refereeing:
            self._over = True

    def _game_ended(self) -> None:
        last_words = self._stage.game.log.text()[-500:].strip()
        self._endings.put(failed("game_lost", f"The game stopped before the end. {last_words}"))

    def _policy_ended(self) -> None:
        time.sleep(0.5)  # the game may still hold replies, and knows more about what went wrong
        self._endings.put(failed("policy_exited", "The policy stopped"))


def _explained(failure: Failure | None, policy: Process) -> Failure | None:
    """Look at the policy itself, before our own kill, to tell a crash from running out of memory."""
    if failure is None or failure.code not in SYMPTOM_CODES:
        return failure
    is_gone = failure.code in ("policy_exited", "policy_disconnected")
    state = policy.state(wait_seconds=2 if is_gone else 0.1)
    if state.out_of_memory:
        return Failure.of("out_of_memory", "The kernel killed the policy at its memory limit")
    if is_gone and state.exit_code is not None:
        last_line = policy.log.text().strip().rpartition("\n")[2][-300:]
        return Failure.of("policy_exited", f"The policy exited with code {state.exit_code}. {last_line}")
    if failure.code == "policy_exited":
        return Failure.of("engine_error", "The engine dropped its connection to the running policy")
    return failure
