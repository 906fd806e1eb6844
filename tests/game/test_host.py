"""The game's event loop, against real gRPC servers."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from msgspec.structs import replace

from rngbench_game.errors import EpisodeFailed
from rngbench_game.host.budget import Budget
from rngbench_game.host.grpc_link import GrpcLink
from rngbench_game.host.outbox import Parcel
from rngbench_game.host.play import play_order
from rngbench_game.records import Decoding, Heartbeat, Interaction, Message
from rngbench_policy.protocol import SERVICE
from rngbench_policy.server import start_server
from tests.support.play import released


@pytest.fixture
def socket_path(tmp_path_factory):
    return tmp_path_factory.mktemp("s") / "s"


def aborting(status):
    return lambda turns, context: context.abort(status, "in my own words")


def reading(turns, context):
    yield from turns


@pytest.mark.parametrize(
    ("handler", "text_bytes", "code", "words"),
    [
        (None, 1, "protocol_violation", "UNIMPLEMENTED"),
        (aborting(grpc.StatusCode.UNKNOWN), 1, "policy_error", "in my own words"),
        (aborting(grpc.StatusCode.INTERNAL), 2**20, "protocol_violation", "in my own words"),
        (lambda *_: iter(()), 2**20, "policy_disconnected", "ended a stream"),
        (reading, 5 * 2**20, "reply_too_large", "RESOURCE_EXHAUSTED"),
    ],
)
def test_a_stream_that_ends_while_a_turn_is_sent_always_fails_alike(
    socket_path, handler, text_bytes, code, words
):
    methods = {"Play": grpc.stream_stream_rpc_method_handler(handler)} if handler else {}
    server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler(SERVICE, methods)])
    server.add_insecure_port(f"unix:{socket_path}")
    server.start()

    async def failures():
        link, parcel = GrpcLink(socket_path, Decoding(0, 1)), Parcel([Message("user", "x" * text_bytes)])
        await link.connect()
        for _ in range(10):
            for error in await asyncio.gather(
                *(link.open().exchange(1, parcel) for _ in range(4)), return_exceptions=True
            ):
                assert (error.failure.code, words in error.failure.detail) == (code, True), error.failure

    try:
        asyncio.run(failures())
    finally:
        server.stop(None)


def play(socket_path, generate, emit, **limits):
    panel, server = released("matching-pairs"), start_server(generate, str(socket_path))
    order = replace(
        panel.order([replace(task, cap=4) for task in panel.tasks], {}, panel.limits, 6), **limits
    )
    try:
        asyncio.run(play_order(order, GrpcLink(socket_path, order.decoding), Budget(order), emit))
    finally:
        server.stop(None)


def test_a_policy_is_not_timed_out_while_the_game_is_held_up(socket_path):
    replies = []

    def emit(output):
        if isinstance(output, Interaction):
            replies.append(output)
            if len(replies) == 1:
                time.sleep(3)  # as a runner that does not read would make it

    play(socket_path, lambda *_: time.sleep(0.1) or "", emit, reply_timeout=2)
    assert len(replies) == 6 * 4


def test_a_policy_that_stays_silent_after_that_is(socket_path):
    def emit(output):
        if isinstance(output, Heartbeat):
            time.sleep(0.3)

    with pytest.raises(EpisodeFailed, match="No answer came in 2 s"):
        play(socket_path, lambda *_: time.sleep(30), emit, reply_timeout=2)
