"""JSON over HTTP. Every pod has its own address, so all of them listen on one port."""

import json
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

PORT = 8000


def call(host, method, timeout=10.0, **arguments):
    """The method's result, or None if the host has no name, is out of reach or refuses."""
    connection = HTTPConnection(host, PORT, timeout=timeout)
    try:
        connection.request("GET", f"/{method}?{urlencode(arguments)}")
        return json.load(connection.getresponse())
    except OSError:
        return None
    finally:
        connection.close()


def in_parallel(function, items):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


def serve(*methods):
    """A method refuses by returning None."""
    by_path = {f"/{method.__name__}": method for method in methods}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            result = by_path[url.path](**dict(parse_qsl(url.query)))
            self.send_response(503 if result is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps(result).encode())

        def log_message(self, *_):
            pass

    ThreadingHTTPServer(("", PORT), Handler).serve_forever()
