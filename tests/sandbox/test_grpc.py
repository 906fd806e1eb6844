"""The wire, against servers that are late, slow, old or lying."""

import json
import subprocess
from pathlib import Path

import pytest
import uv

from tests.support.cli import evaluate, failure_of, policy_log, verified

pytestmark = pytest.mark.usefixtures("unharmed")
WITHOUT_SHIM = 'ENTRYPOINT ["python3", "my_policy.py"]'


@pytest.mark.parametrize(
    ("mode", "code"),
    [
        ("unrequested", "protocol_violation"),
        ("duplicate", "protocol_violation"),
        ("bad_utf8", "protocol_violation"),
        ("huge", "reply_too_large"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("afterword", "protocol_violation"),
                ("garbage", "protocol_violation"),
                ("empty", "protocol_violation"),
                ("no_service", "protocol_violation"),
                ("reasoning", "reply_too_large"),
                ("hang_up", "policy_disconnected"),
            ]
        ),
    ],
)
def test_a_server_that_breaks_the_protocol(hostile, mode, code):
    assert failure_of(*hostile(mode, WITHOUT_SHIM, script="raw_server.py"))[:2] == ("policy", code)


def test_a_compression_bomb_is_the_policys_failure(hostile):
    assert failure_of(*hostile("compressed", WITHOUT_SHIM, script="raw_server.py"))[0] == "policy"


@pytest.mark.parametrize("seconds", [1, pytest.param(65, marks=pytest.mark.slow)])
def test_the_authority_is_localhost_and_a_thinking_policy_is_not_pinged(hostile, seconds):
    evaluate(*hostile("", WITHOUT_SHIM, script="tap.py", SECONDS_TO_THINK=seconds))
    assert ":authority\\tlocalhost" in policy_log()
    assert "thought" in policy_log()
    assert "ping" not in policy_log()


def test_a_late_start_is_off_the_reply_clock(hostile):
    assert evaluate(*hostile("bind_late"), "--reply-timeout", 3)["status"] == "completed"


def test_the_shim_replaces_a_lone_surrogate(hostile):
    evaluate(*hostile("surrogate"))
    assert verified("run").referee.tasks["2x4-seed0"].interactions[0].reply.text == "? Action: aA"


def test_a_dialogue_past_4_mb_of_the_longest_replies(hostile):
    task = {"rows": 2, "cols": 2, "seed": 0, "cap": 300}
    Path("fleet.json").write_text(
        json.dumps({"panels": [{"name": "long", "game": "matching-pairs", "tasks": [task]}]})
    )
    evaluate(*hostile("longest"), "--fleet", "fleet.json")
    (record,) = verified("run").referee.tasks.values()
    assert sum(len(message.content.encode()) for message in record.prompt(299)) > 4 * 2**20


def test_the_shim_runs_on_the_oldest_protobuf_and_grpcio(policy_image, tiny, tmp_path):
    floor = ["protobuf==4.21.6", "grpcio==1.49.1", "--python-version=3.11", "--only-binary=:all:"]
    subprocess.run([uv.find_uv_bin(), "pip", "install", "-q", "--target", "old", *floor], check=True)
    code = """
        import google.protobuf, grpc
        print(google.protobuf.__version__, grpc.__version__)
        generate = lambda *_: ""
    """
    evaluate(
        *tiny, "--image", policy_image(code, "ENV PYTHONPATH=/policy/old", files={"old": tmp_path / "old"})
    )
    assert "4.21.6 1.49.1" in policy_log()
