"""Finds each game's cache. Games run at once and have no id, so a game is known by its dialogue."""

from collections import deque
from typing import Generic, TypeVar

from rngbench_policy import Message

Cache = TypeVar("Cache")


class GameCaches(Generic[Cache]):
    def __init__(self, capacity: int) -> None:
        # Nothing says that a game is over, so the cache that has waited longest makes room.
        self._entries: deque[tuple[list[Message], Cache]] = deque(maxlen=capacity)

    def take(self, messages: list[Message]) -> Cache | None:
        """Remove and return the cache of the longest earlier prompt that `messages` continues.

        Games that have looked alike so far hold one cache each, and any of those will do.
        """
        lengths = {
            position: len(prompt)
            for position, (prompt, _) in enumerate(self._entries)
            if len(prompt) < len(messages) and prompt == messages[: len(prompt)]
        }
        if not lengths:
            return None
        position = max(lengths, key=lengths.__getitem__)
        _, cache = self._entries[position]
        del self._entries[position]
        return cache

    def keep(self, messages: list[Message], cache: Cache) -> None:
        self._entries.append((messages, cache))
