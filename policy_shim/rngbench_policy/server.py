"""The policy's gRPC server."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

from rngbench_policy import Generate
from rngbench_policy.dialogue import Dialogue
from rngbench_policy.protocol import MAX_STREAMS, MAX_TURN_BYTES, SERVICE
from rngbench_policy.v1 import policy_pb2 as wire


def start_server(generate: Generate, socket_path: str) -> grpc.Server:
    def play(turns: Iterator[wire.Turn], _context: grpc.ServicerContext) -> Iterator[wire.Reply]:
        return map(Dialogue(generate).answer, turns)

    method = grpc.stream_stream_rpc_method_handler(play, wire.Turn.FromString, wire.Reply.SerializeToString)
    server = grpc.server(
        ThreadPoolExecutor(MAX_STREAMS),
        handlers=[grpc.method_handlers_generic_handler(SERVICE, {"Play": method})],
        options=[("grpc.max_receive_message_length", MAX_TURN_BYTES)],
    )
    server.add_insecure_port(f"unix:{socket_path}")
    server.start()
    return server
