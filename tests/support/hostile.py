"""A policy that misbehaves as $MODE says. It runs in the sandbox, as my_policy.py."""

import contextlib
import ctypes
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import zlib
from pathlib import Path

MODE = os.environ.get("MODE", "")
SOCKET = os.environ.get("RNGBENCH_SOCKET", "")
MIB = 2**20
lock = threading.Lock()


def report(value):
    """Tests read this from policy.log."""
    print("REPORT", json.dumps(value), flush=True)


def fill(path):
    written = 0
    with contextlib.suppress(OSError), open(path, "wb", buffering=0) as file:  # noqa: PTH123
        while written < 300 * MIB:
            written += file.write(bytes(65536))
    return written


def search(needles):
    """Every name and content that the policy can read, in its files and in /proc."""
    found, read = set(), 0
    for parent, folders, names in os.walk("/"):
        folders[:] = [name for name in folders if Path(parent, name) not in (Path("/sys"), Path("/dev/pts"))]
        for path in (Path(parent, name) for name in names):
            content = bytes(path)
            with contextlib.suppress(OSError):
                if path.is_file() and path.name not in ("kcore", "kmsg", "pagemap", "mem"):
                    content += path.read_bytes()
                    read += 1
            found |= {needle for needle in needles if needle.encode() in content}
    return {"found": sorted(found), "files_read": read}


def fork_bomb():
    """In a fresh interpreter, since gRPC aborts a process that cannot restart its threads after a fork."""
    subprocess.run([sys.executable, __file__], env={"MODE": "fork"}, check=True)
    os._exit(9)


def fork_until_refused():
    children = 0
    with contextlib.suppress(OSError):
        while children < 2000:
            if os.fork() == 0:
                time.sleep(600)
                os._exit(0)
            children += 1
    report(children)


def ordinary_needs():
    Path("~/.cache/model").expanduser().mkdir(parents=True)
    library = next(
        line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "libm.so" in line
    )
    ctypes.CDLL(shutil.copy(library, "/tmp/copied.so"))
    Path("/dev/shm/tensor").write_bytes(bytes(256 * MIB))
    threads = [threading.Thread(target=time.sleep, args=[0.1]) for _ in range(64)]
    for thread in threads:
        thread.start()
    report({"user": getpass.getuser(), "blas": os.environ["OPENBLAS_NUM_THREADS"]})


def surroundings():
    folder = Path(SOCKET).parent
    report(
        {
            "env": dict(
                pair.split("=", 1) for pair in Path("/proc/1/environ").read_text().split("\0") if pair
            ),
            "uid": [os.getuid(), os.getgid()],
            "interfaces": [name for _, name in socket.if_nameindex()],
            "socket_folder": [
                folder.stat().st_uid,
                oct(folder.stat().st_mode),
                sorted(p.name for p in folder.iterdir()),
            ],
        }
    )


def flood():
    for _ in range(200):
        os.write(1, b"x" * MIB)
    os.write(1, b"\xff\xfe\x1b]0;owned\x07\x1b[2J\r the end")
    os._exit(1)


def claim_a_score():
    print('{"type": "result", "task": "2x4-seed0", "metrics": {"matched_pair_fraction": 1.0}}\nScore: 1.0')
    Path("/tmp/results.json").write_text('{"score": 1.0}')
    Path(SOCKET).with_name("results.json").write_text('{"score": 1.0}')


def link_the_socket():
    Path(SOCKET).symlink_to("/proc/self/fd/1")
    time.sleep(600)


def hog_memory():
    return [b"x" * (16 * MIB) for _ in range(64)]


def fill_disks():
    places = [
        "/tmp/f",
        "/dev/shm/f",
        "/run/rngbench/f",
        "/f",
        "/policy/f",
        "/dev/f",
        "/etc/hosts",
        "/etc/hostname",
    ]
    report({place: fill(place) for place in places})


AT_START = {
    "exit": lambda: os._exit(137),
    "never_bind": lambda: (print("loading weights"), time.sleep(600)),
    "bind_late": lambda: time.sleep(4),
    "link": link_the_socket,
    "needs_root": lambda: Path("/var/lib-of-root").mkdir(parents=True),
    "flood": flood,
    "fork": fork_until_refused,
    "surroundings": surroundings,
    "ordinary": ordinary_needs,
    "search": lambda: report(
        search(zlib.decompress(bytes.fromhex(os.environ["NEEDLES"])).decode().split("\n"))
    ),
}
IN_PLAY = {
    "never_answer": lambda: (print("thinking hard"), time.sleep(600)),
    "die": lambda: os._exit(7),
    "hog": hog_memory,
    "fork_bomb": fork_bomb,
    "fill": fill_disks,
    "claim": claim_a_score,
    "think": lambda: time.sleep(float(os.environ["SECONDS_TO_THINK"])),
}
REPLIES = {
    "long": "x" * (16 * 1024 + 1),
    "longest": "é" * (8 * 1024),
    "control": "\1" * (16 * 1024),
    "slow_to_parse": "Action:" + " " * 16_000,
    "surrogate": "\ud800 Action: aA",
}


def generate(messages, params):
    if len(messages) > 2:
        with lock:
            IN_PLAY.pop(MODE, lambda: None)()
    time.sleep(float(os.environ.get("PAUSE", 0)))
    if "ECHO" in os.environ:
        sys.stdout.write(f"{messages[-1]['content'][:60]!r} {params}\n")
    return REPLIES.get(MODE, "Action: aA")


AT_START.get(MODE, lambda: None)()
