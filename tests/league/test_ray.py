"""Leagues on a real Ray cluster: a head and two workers, which share this machine's engine."""

import importlib.util
import re
import socket
import socketserver
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.league.cluster import Cluster
from tests.league.support import (
    board_of,
    replies_in_journal,
    rows_of,
    run_arguments,
    run_folder,
    run_league,
    write_league,
)
from tests.support.cli import finish, rngbench, verified, wait_until
from tests.support.needs import unavailable

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(docker):
    if importlib.util.find_spec("ray") is None:
        unavailable("Ray is not installed")
    with closing(Cluster()) as cluster:
        cluster.add_head()
        yield cluster


def node_playing(cluster, docker, variable):
    for name in ("one", "two"):
        for thing in cluster.leftovers(name):
            with suppress(OSError):  # it may just have been removed
                if "Id" in thing and variable in docker.inspect_container(thing["Id"])["Config"]["Env"]:
                    return name
    return None


def test_a_worker_killed_in_mid_episode_changes_no_replay(twenty, cluster, docker):
    cluster.add_worker("one")
    cluster.add_worker("two")
    driver = cluster.start_driver(*run_arguments(file=twenty.folder / "league.toml"))
    wait_until(lambda: driver.poll() is not None or replies_in_journal("slow") >= 4, 300)
    assert driver.poll() is None, finish(driver).text
    cluster.kill_node(node_playing(cluster, docker, "PAUSE=0.3"))
    finish(driver)

    assert board_of() == board_of(twenty.out)
    completed = [row["run"] for row in rows_of().values() if row["status"] == "completed"]
    assert len(completed) == 19
    for run in completed:
        replay = Path("tiny-pairs", run, "replay.jsonl.gz")
        assert ("out" / replay).read_bytes() == (twenty.out / replay).read_bytes()
    assert [a.outcome for a in verified(run_folder("slow")).facts.attempts] == ["interrupted", "completed"]
    rngbench("verify", "out/tiny-pairs")
    wait_until(lambda: not any(map(cluster.leftovers, cluster.homes)), 30)
    assert not [key for home in cluster.homes.values() for key in home.glob("signing-key.pem")]


class EngineLackingAnImage(socketserver.ThreadingUnixStreamServer):
    """Passes requests to the real engine, but hides one image until an archive is loaded through it."""

    daemon_threads = True

    def __init__(self, path, engine_path, image):
        super().__init__(path, None)
        self.engine_path, self.hidden, self.loads = engine_path, image.removeprefix("sha256:").encode(), 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, client, _address):
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self.engine_path)
            threading.Thread(target=self._pass_on, args=[client, engine, self._hide], daemon=True).start()
            self._pass_on(engine, client, bytes)

    def _hide(self, request):
        self.loads += bool(re.match(rb"POST \S+/images/load", request))
        return request if self.loads else request.replace(self.hidden, b"0" * 64)

    def _pass_on(self, source, target, change):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(change(data))
            target.shutdown(socket.SHUT_WR)


def test_an_image_reaches_a_node_as_an_archive_and_a_stopped_league_goes_on(cluster, docker, image):
    engine_path = docker.get_adapter(docker.base_url).socket_path
    with EngineLackingAnImage("node.sock", engine_path, image) as engine:
        cluster.add_worker("one", DOCKER_HOST=f"unix://{Path('node.sock').absolute()}")
        write_league({"slow": {"image": image, "env": {"PAUSE": 0.3}}}, holdout=True)
        driver = cluster.start_driver(*run_arguments())
        wait_until(lambda: driver.poll() is not None or replies_in_journal("slow") >= 4, 200)
        driver.terminate()
        finish(driver, expect=130)
        assert engine.loads == 1
        wait_until(lambda: not cluster.leftovers("one"), 30)

        write_league({"greedy": {"image": image, "gpus": 1}})
        refusal = finish(cluster.start_driver(*run_arguments(out="other")), expect=2)
        assert "No machine has" in refusal.stderr
        engine.shutdown()

    write_league({"slow": {"image": image, "env": {"PAUSE": 0.3}}}, holdout=True)
    run_league()
    assert rows_of()["slow"]["score"] == 1
    assert verified(run_folder("slow")).facts.resumed
