import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LocalServer:
    """`respond(method, path, headers, body)` gives a status and a body, or None to hang up."""

    def __init__(self, respond):
        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if reply := respond(self.command, self.path, self.headers, body):
                    status, content, *headers = reply
                    content = content if isinstance(content, bytes) else json.dumps(content).encode()
                    self.send_response(status)
                    for name, value in {"Content-Length": len(content), **(headers[0] if headers else {})}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(content)

            do_GET = do_POST = handle_any

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a client that has given up
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Pager(LocalServer):
    def __init__(self):
        super().__init__(self._receive)
        self.calls = []
        self.status = 200

    def _receive(self, _method, _path, _headers, body):
        if self.status == 200:
            self.calls.append(json.loads(body))
        return self.status, b""

    def story(self):
        return [(call["status"], call["rule"], call["queue"]) for call in self.calls]
