"""Plays in a Coworld: the same turns and replies, as JSON on one WebSocket. See docs/coworld.md."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from rngbench_policy import Generate
from rngbench_policy.dialogue import Dialogue
from rngbench_policy.protocol import MAX_TURN_BYTES
from rngbench_policy.v1 import policy_pb2 as wire

Frames = SimpleQueue[dict[str, Any]]


def play(url: str, load: Callable[[], Generate]) -> None:
    """Return when the game closes the connection. Dialling starts the clock, so loading comes first."""
    try:
        generate = load()
    except BaseException:
        # Coworld does not watch a player's process: the game would wait out the whole start-up time.
        with _dial(url) as connection:
            connection.close(CloseCode.INTERNAL_ERROR, "the policy could not be loaded; see its log")
        raise
    streams: dict[int, Frames] = {}
    # If the game dies, a failing exit here could get the player blamed for it.
    with _dial(url) as connection, suppress(ConnectionClosed):
        for frame in map(json.loads, connection):
            if frame["stream"] not in streams:
                frames = streams[frame["stream"]] = Frames()
                threading.Thread(target=_answer, args=(generate, frames, connection), daemon=True).start()
            streams[frame["stream"]].put(frame)


def _dial(url: str) -> ClientConnection:
    # A proxy in the environment is for model calls. Coworld asks players not to time out on pings.
    return connect(url, proxy=None, ping_timeout=None, compression=None, max_size=MAX_TURN_BYTES)


def _answer(generate: Generate, frames: Frames, connection: ClientConnection) -> None:
    dialogue = Dialogue(generate)
    with suppress(ConnectionClosed):
        while "turn" in (frame := frames.get()):
            reply = dialogue.answer(ParseDict(frame["turn"], wire.Turn(), ignore_unknown_fields=True))
            connection.send(json.dumps({"stream": frame["stream"], "reply": MessageToDict(reply)}))
        connection.send(json.dumps({"stream": frame["stream"], "end": True}))
