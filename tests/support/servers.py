"""A web server on this machine, which remembers what it was asked for."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler


class _Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.requests.append(self.path)


@contextmanager
def serving(folder):
    with HTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as httpd:
        httpd.url, httpd.requests = f"http://127.0.0.1:{httpd.server_port}", []
        threading.Thread(target=httpd.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield httpd
        httpd.shutdown()
