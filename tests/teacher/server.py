"""A server on loopback that plays a language model."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Raw(NamedTuple):
    """A reply that is sent as it is. A body that is no `bytes` gives pieces, and then hangs up."""

    status: int = 200
    body: object = b""
    headers: tuple = ()


def completion(content, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 5}
    return Raw(body=json.dumps({"choices": [choice], "usage": usage}).encode())


class Teacher(ThreadingHTTPServer):
    """`answer` takes a document, and gives a label, a list of them, or a `Raw`."""

    request_queue_size, daemon_threads = 256, True

    def __init__(self, answer, models=("test",), key=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.models, self.key = answer, models, key
        self.requests, self.headers = [], []
        self.answered = []  # Each document, with when its call began and ended.
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    @property
    def asked(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def settings(self, **own):
        """In the form that `tests.worker.running.settings` takes."""
        return {
            f"teacher__{name}": value for name, value in ({"url": self.url, "model": "test"} | own).items()
        }

    def hang(self, *_):
        self.closing.wait()
        return Raw(500)

    def handle_error(self, *_):
        """A client that hangs up is no error of the test's."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        models = self.server.models
        if models is None or not self.path.startswith("/v1/models"):
            return self._send(Raw(404))
        listed = models if isinstance(models, Raw) else None
        self._send(listed or Raw(body=json.dumps({"data": [{"id": name} for name in models]}).encode()))

    def do_POST(self):
        request, began = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), time.time()
        self.server.requests.append(request)
        if request["model"] != "test":
            return self._send(Raw(404))
        said = self.server.answer(text := request["messages"][-1]["content"])
        if not isinstance(said, Raw):
            said = completion(json.dumps({"labels" if isinstance(said, list) else "label": said}))
        self.server.answered.append((text, began, time.time()))
        self._send(said)

    def _send(self, raw):
        self.server.headers.append(self.headers)
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            raw = Raw(401, json.dumps({"error": f"bad key {self.headers['Authorization']}"}).encode())
        with contextlib.suppress(OSError):
            self.send_response(raw.status)
            for header in raw.headers:
                self.send_header(*header)
            self.end_headers()
            for piece in [raw.body] if isinstance(raw.body, bytes) else raw.body:
                self.wfile.write(piece)

    def log_message(self, *_):
        pass
