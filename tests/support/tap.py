"""A policy behind a tap on its own socket, which reports what the game sends. It runs in the sandbox."""

import os
import socket
import threading
import time

from rngbench_policy.server import start_server

PREFACE_BYTES, HEADERS, PING = 24, 1, 6


def generate(messages, params):
    if len(messages) == 2:
        print("thinking")
        time.sleep(float(os.environ["SECONDS_TO_THINK"]))
        print("thought")
    return ""


def from_game(game, server):
    with game.makefile("rb") as stream:
        server.sendall(stream.read(PREFACE_BYTES))
        while header := stream.read(9):
            payload = stream.read(int.from_bytes(header[:3]))
            if header[3] == HEADERS:
                print("headers", payload)
            if header[3] == PING and not header[4] & 1:
                print("ping")
            server.sendall(header + payload)


def to_game(game, server):
    while data := server.recv(65536):
        game.sendall(data)


inner = start_server(generate, "/tmp/inner.sock")
listener = socket.socket(socket.AF_UNIX)
listener.bind(os.environ["RNGBENCH_SOCKET"])
listener.listen()
while True:
    ends = listener.accept()[0], socket.socket(socket.AF_UNIX)
    ends[1].connect("/tmp/inner.sock")
    for pump in (from_game, to_game):
        threading.Thread(target=pump, args=ends, daemon=True).start()
