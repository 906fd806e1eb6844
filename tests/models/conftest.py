import pytest

from tests.support.cli import replay_of, rngbench
from tests.support.endpoint import MockEndpoint, well


@pytest.fixture
def serve(endpoint, tiny):
    def start_serving(answer):
        server = endpoint(answer)
        server.flags = [*tiny, "--no-sandbox", *server.flags]
        return server

    return start_serving


@pytest.fixture(scope="session")
def undisturbed(tiny, tmp_path_factory):
    """The replay of a perfect model on the tiny boards, when nothing goes wrong. It has 34 replies."""
    server, out = MockEndpoint(well), tmp_path_factory.mktemp("undisturbed") / "run"
    rngbench("eval", *tiny, "--no-sandbox", *server.flags, "--out", out)
    server.close()
    return replay_of(out)


@pytest.fixture
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
