"""A mock OpenAI-compatible server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()


def completion(request, content, **overrides):
    prompt_tokens = sum(len(message["content"]) // 4 + 3 for message in request["messages"])
    return {
        "choices": [{"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 9},
    } | overrides


def is_preflight(request):
    return request["messages"][0]["content"] == "Say OK."


def playing(policy):
    """A model that answers as this policy function does."""
    return lambda request: completion(
        request, "OK" if is_preflight(request) else policy(request["messages"], {})
    )


class MockEndpoint(ThreadingHTTPServer):
    """`answer(request)` returns a JSON body, (status, body[, headers]), or DROP to cut the connection."""

    request_queue_size = 128

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.heads = answer, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ["--model", "mock", "--base-url", self.url]
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Tests kill clients in mid-request."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.heads.append((self.path, self.headers))
        answer = self.server.answer(request) if self.path == "/v1/chat/completions" else (404, {})
        if answer is DROP:
            return
        status, body, headers = (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
