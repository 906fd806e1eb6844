import asyncio
import subprocess
import sys

import pytest
import uv

from rngbench_game.errors import EpisodeFailed
from rngbench_game.host.grpc_link import GrpcLink
from rngbench_game.host.outbox import Parcel
from rngbench_game.records import Decoding, Reply
from rngbench_game.records import Message as Told
from rngbench_policy import Generated
from rngbench_policy.server import start_server
from tests.support.cli import ROOT


@pytest.fixture
def replies_of(tmp_path_factory):
    """Of one whole game, with a turn for each list of new messages."""
    servers = []

    async def play(generate, turns):
        path = tmp_path_factory.mktemp("s") / "s"
        servers.append(start_server(generate, str(path)))
        link = GrpcLink(path, Decoding(0.0, 512))
        await link.connect()
        stream = link.open()
        replies = [await stream.exchange(number, Parcel(turn)) for number, turn in enumerate(turns, 1)]
        await stream.finish()
        return replies

    yield lambda generate, *turns: asyncio.run(play(generate, turns))
    for server in servers:
        server.stop(None)


def test_the_policy_gets_the_whole_dialogue_with_parts_joined(replies_of):
    calls = []

    def generate(messages, params):
        calls.append(([dict(message) for message in messages], params))
        messages[0]["content"] = "edited"
        messages.clear()
        return "ok"

    replies_of(generate, [Told("system", "rules"), Told("user", ("one", "two"))], [Told("assistant", "")])
    assert calls[1] == (
        [
            {"role": "system", "content": "rules"},
            {"role": "user", "content": "one\ntwo"},
            {"role": "assistant", "content": ""},
        ],
        {"temperature": 0.0, "max_tokens": 512},
    )


@pytest.mark.parametrize(
    ("returned", "recorded"),
    [
        ("", Reply("")),
        ("a\ud800b", Reply("a?b")),
        (Generated("t", "r\udfff", 0, 7, "stop"), Reply("t", "r?", 0, 7, "stop")),
    ],
)
def test_what_generate_returns_is_recorded(replies_of, returned, recorded):
    assert replies_of(lambda *_: returned, [Told("user", "x")]) == [recorded]


@pytest.mark.parametrize(
    ("generate", "complaint"),
    [
        (lambda *_: None, "must return a str"),
        (lambda *_: Generated("x", prompt_tokens=-1), "ValueError"),
        (lambda *_: sys.exit(3), "SystemExit"),
        (lambda *_: {}["\x1b[2J"], r"KeyError: '\\x1b"),
    ],
)
def test_a_broken_generate_is_a_policy_error(replies_of, generate, complaint):
    with pytest.raises(EpisodeFailed, match=complaint) as caught:
        replies_of(generate, [Told("user", "x")])
    assert caught.value.failure.code == "policy_error"


def test_the_committed_stubs_are_those_of_the_schema(tmp_path):
    generator = ["--python", "3.11", "--from", "grpcio-tools==1.49.1", "--with", "setuptools<80"]
    protoc = ["python", "-m", "grpc_tools.protoc", f"-I{ROOT}/proto", f"--python_out={tmp_path}"]
    subprocess.run(
        [uv.find_uv_bin(), "tool", "run", *generator, *protoc, "rngbench_policy/v1/policy.proto"], check=True
    )
    stub = "rngbench_policy/v1/policy_pb2.py"
    assert (tmp_path / stub).read_text() == (ROOT / "policy_shim" / stub).read_text()
