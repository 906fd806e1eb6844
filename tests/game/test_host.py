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
from rngbench_policy.protocol import FEATURES_SERVICE, SERVICE
from rngbench_policy.server import start_server
from tests.support.play import released


@pytest.fixture
def socket_path(tmp_path_factory):
    return tmp_path_factory.mktemp("s") / "s"


@pytest.fixture
def link_to(socket_path):
    """To a server whose methods are all answered by `handler`. With None, it has no methods."""
    server = grpc.server(ThreadPoolExecutor())

    def start(handler):
        method = handler and grpc.stream_stream_rpc_method_handler(handler)
        server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler(service, {name: method} if method else {})
                for service, name in [(SERVICE, "Play"), (FEATURES_SERVICE, "List")]
            ]
        )
        server.add_insecure_port(f"unix:{socket_path}")
        server.start()
        return GrpcLink(socket_path, Decoding(0, 1))

    yield start
    server.stop(None)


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
    link_to, handler, text_bytes, code, words
):
    async def fail_many_times(link):
        await link.connect()
        for _ in range(10):
            turns = (link.open().exchange(1, Parcel([Message("user", "x" * text_bytes)])) for _ in range(4))
            for error in await asyncio.gather(*turns, return_exceptions=True):
                assert (error.failure.code, words in error.failure.detail) == (code, True), error.failure

    asyncio.run(fail_many_times(link_to(handler)))


@pytest.mark.parametrize("answers", [[], [b"\xff"]], ids=["none", "garbage"])
def test_a_broken_list_of_features_is_the_policys_fault(link_to, answers):
    async def ask(link):
        await link.connect()
        await link.features()

    with pytest.raises(EpisodeFailed) as caught:
        asyncio.run(ask(link_to(lambda *_: iter(answers))))
    assert caught.value.failure.code == "protocol_violation"


def play(socket_path, generate, emit, **limits):
    panel, server = released("matching-pairs"), start_server(generate, str(socket_path))
    order = replace(
        panel.order([replace(task, cap=4) for task in panel.tasks], {}, panel.limits, 6), **limits
    )
    try:
        asyncio.run(play_order(order, GrpcLink(socket_path, order.decoding), Budget(order), emit))
    finally:
        server.stop(None)


@pytest.mark.parametrize("held_up_by", [Interaction, Heartbeat])
def test_a_policy_is_not_timed_out_while_the_game_is_held_up(socket_path, held_up_by):
    replies, pauses = [], [3]

    def emit(output):
        if isinstance(output, Interaction):
            replies.append(output)
        if replies and pauses and isinstance(output, held_up_by):
            time.sleep(pauses.pop())  # as a runner that does not read would make it

    play(socket_path, lambda *_: time.sleep(0.6) or "", emit, reply_timeout=2)
    assert (len(replies), pauses) == (6 * 4, [])


def test_a_policy_that_stays_silent_after_that_is(socket_path):
    def emit(output):
        if isinstance(output, Heartbeat):
            time.sleep(0.3)

    with pytest.raises(EpisodeFailed, match="No answer came in 2 s"):
        play(socket_path, lambda *_: time.sleep(30), emit, reply_timeout=2)
