import pytest

from tests.support.cli import evaluate
from tests.support.engine import leftovers
from tests.support.engine_proxy import EngineProxy


@pytest.fixture
def unharmed(docker, tiny):
    """After the test, the engine holds nothing of ours and the next episode scores normally."""
    yield
    assert leftovers() == []
    results = evaluate(*tiny, out="next")
    assert (results["score"], results["sandbox"]) == (1, "docker")


@pytest.fixture
def proxy(docker, tmp_path_factory):
    return EngineProxy(tmp_path_factory.mktemp("p") / "docker.sock")
