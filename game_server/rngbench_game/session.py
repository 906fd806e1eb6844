"""One game's conversation with the policy. Both engines reach the policy only through `Session.generate`."""

import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, cast

from rngbench_game.budget import Budget
from rngbench_game.errors import failed
from rngbench_game.records import Event, Interaction, Message, PlayOrder, PromptHasher, Reply
from rngbench_policy.protocol import MAX_FINISH_REASON_BYTES, MAX_REASONING_BYTES, MAX_TEXT_BYTES

EngineMessage = TypeVar("EngineMessage")
RoleAndParts = tuple[str, list[str]]


class PolicyStream(Protocol):
    """One game's stream. Both methods block, and raise EpisodeFailed if the policy is at fault."""

    def exchange(self, turn_id: int, messages: list[RoleAndParts]) -> Reply: ...

    def finish(self) -> None:
        """End the stream, and check that the policy says nothing more."""


class Session:
    def __init__(
        self,
        order: PlayOrder,
        task_id: str,
        stream: PolicyStream,
        budget: Budget,
        emit: Callable[[Interaction], None],
    ) -> None:
        self._task_id, self._stream, self._budget, self._emit = task_id, stream, budget, emit
        self._given = order.given_replies.get(task_id, [])
        self._hasher = PromptHasher()
        self._index = self._message_count = 0
        self._unsent: list[RoleAndParts] = []
        self._pending: tuple[list[Message], Reply, str] | None = None
        self._cpu_at_reply = 0.0

    def generate(
        self, dialogue: Sequence[EngineMessage], read: Callable[[EngineMessage], RoleAndParts]
    ) -> str:
        """Get the reply to the whole `dialogue`. Only its new messages travel; the policy keeps the rest."""
        new = [read(message) for message in dialogue[self._message_count :]]
        if not new:
            raise RuntimeError("the engine's dialogue did not grow")
        self._message_count = len(dialogue)
        self._unsent += new
        messages = [Message(cast(Any, role), "\n".join(parts)) for role, parts in new]
        prompt_hash = self._hasher.extend(messages)
        if self._index < len(self._given):
            reply = Reply(self._given[self._index])
        else:
            reply = self._ask()
            self._pending = (messages, reply, prompt_hash)
        self._budget.spend_cpu(0)  # another game may have used up the budget meanwhile
        self._cpu_at_reply = time.thread_time()
        return reply.text

    def record(self, event: Event) -> None:
        """Report what the engine made of the last reply."""
        cpu_seconds = time.thread_time() - self._cpu_at_reply
        if self._pending is not None:
            messages, reply, prompt_hash = self._pending
            self._emit(Interaction(self._task_id, self._index, messages, reply, event, prompt_hash))
        self._index += 1
        self._pending = None
        self._budget.spend_cpu(cpu_seconds)

    def finish(self) -> None:
        self._budget.asked(self._task_id)
        self._stream.finish()
        self._budget.answered(self._task_id)

    def _ask(self) -> Reply:
        self._budget.asked(self._task_id)
        # A policy cannot guess the id, so it cannot answer ahead of the question.
        reply = self._stream.exchange(secrets.randbelow(2**31 - 1) + 1, self._unsent)
        self._budget.answered(self._task_id)
        self._unsent = []
        check_reply_size(reply)
        return reply


def check_reply_size(reply: Reply) -> None:
    for name, text, limit in (
        ("text", reply.text, MAX_TEXT_BYTES),
        ("reasoning", reply.reasoning, MAX_REASONING_BYTES),
        ("finish_reason", reply.finish_reason, MAX_FINISH_REASON_BYTES),
    ):
        if text and (size := len(text.encode())) > limit:
            raise failed("reply_too_large", f"A reply's {name} has {size} bytes, over the limit of {limit}")
