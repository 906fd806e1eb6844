"""A gRPC server without the shim, which breaks the protocol as $MODE says. It runs in the sandbox."""

import os
from concurrent.futures import ThreadPoolExecutor

import grpc

from rngbench_policy.v1.policy_pb2 import Generated, Reply, Turn

MODE = os.environ["MODE"]


def reply(turn_id, text="Action: aA", **details):
    return Reply(id=turn_id, generated=Generated(text=text, **details)).SerializeToString()


def play(turns, context):
    if MODE == "unrequested":
        yield reply(1)
    if MODE == "compressed":
        context.set_compression(grpc.Compression.Gzip)
    for turn in turns:
        yield from {
            "duplicate": lambda i: [reply(i), reply(i)],
            "garbage": lambda i: [b"\xff" * 20],
            "empty": lambda i: [Reply(id=i).SerializeToString()],
            "bad_utf8": lambda i: [reply(i, "@@").replace(b"@@", b"\xff\xfe")],
            "huge": lambda i: [b"x" * 2**28],
            "compressed": lambda i: [reply(i, "x" * 100 * 2**20)],
            "reasoning": lambda i: [reply(i, reasoning="x" * (128 * 1024 + 1))],
        }.get(MODE, lambda i: [reply(i)])(turn.id)
        if MODE == "hang_up":
            return
    if MODE == "afterword":
        yield reply(1)


handlers = (
    {} if MODE == "no_service" else {"Play": grpc.stream_stream_rpc_method_handler(play, Turn.FromString)}
)
server = grpc.server(
    ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler("rngbench.policy.v1.Policy", handlers)]
)
server.add_insecure_port("unix:" + os.environ["RNGBENCH_SOCKET"])
server.start()
server.wait_for_termination()
