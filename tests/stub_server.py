"""A loopback server for the faults that real ones can't be made to show on demand."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answering(text, reason="stop"):
    choice = {"index": 0, "text": text, "message": {"role": "assistant", "content": text}, "finish_reason": reason}
    return 200, {"choices": [choice]}


def listing(owner, **more):
    """The list of models by which a server's software is known."""
    return 200, {"data": [{"id": "stub", "owned_by": owner, **more}]}


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self.server.paths.append(self.path)
        self.send(*self.server.models)

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body)
            server.paths.append(self.path)
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
            answer = server.answer(body, self.headers)
        time.sleep(server.latency)
        with server.lock:
            server.busy -= 1
        self.send(*answer)

    def send(self, status, content, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """A client that timed out has hung up."""


@contextmanager
def stub_server(answer=lambda body, headers: answering("ok"), latency=0.0, models=(200, {"data": []})):
    """`answer` gives (status, content) or (status, content, headers) for a request. `models` answers every GET."""
    with Server(("127.0.0.1", 0), Handler) as server:
        vars(server).update(answer=answer, latency=latency, requests=[], busy=0, most_busy=0, lock=threading.Lock())
        server.models, server.paths = models, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
