"""The loopback HTTP server that urlcheck is tested against. The first part of a path picks the behaviour."""

import collections
import contextlib
import http.server
import threading
import urllib.parse
from typing import Any

from harness import WATCHDOG_S, ExampleTest, Program, wait_until


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Website"

    def log_message(self, *args: Any) -> None:
        pass

    def handle(self) -> None:
        with self.server.lock:
            self.server.connections += 1
        with contextlib.suppress(ConnectionError):
            super().handle()

    def answer(self, status: int, length: int = 0, location: str = "", cookie: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        if location:
            self.send_header("Location", location)
        if cookie:
            self.send_header("Set-Cookie", cookie)
        self.end_headers()

    def do_GET(self) -> None:
        with self.server.lock:
            self.server.hits[self.path] += 1
            self.visit = self.server.hits[self.path]
        kind, _, rest = self.path[1:].partition("/")
        getattr(self, f"serve_{kind}")(rest)

    def serve_ok(self, rest: str) -> None:
        self.answer(200)

    def serve_status(self, rest: str) -> None:
        self.answer(int(rest))

    def serve_redirect(self, rest: str) -> None:
        self.answer(302, location=urllib.parse.unquote(rest))

    def serve_loop(self, rest: str) -> None:
        self.answer(302, location=self.path)

    def serve_cookie(self, rest: str) -> None:
        """Redirects to itself until the client sends its cookie back."""
        if self.headers["Cookie"] == "seen=1":
            self.answer(200)
        else:
            self.answer(302, location=self.path, cookie="seen=1; Path=/")

    def serve_slow(self, rest: str) -> None:
        """Answers once the test opens the gate."""
        self.server.count_inside(+1)
        self.server.gate.wait(WATCHDOG_S)
        self.server.count_inside(-1)
        self.answer(200)

    def serve_together(self, rest: str) -> None:
        """Answers when the barrier fills."""
        self.server.count_inside(+1)
        self.server.barrier.wait(WATCHDOG_S)
        self.server.count_inside(-1)
        self.answer(200)

    def serve_hang(self, rest: str) -> None:
        """Says nothing until the client leaves."""
        self.rfile.read()
        self.close_connection = True

    def serve_stall(self, rest: str) -> None:
        self.answer(200, length=100)
        self.serve_hang(rest)

    def serve_drop(self, rest: str) -> None:
        self.close_connection = True

    def serve_truncate(self, rest: str) -> None:
        self.answer(200, length=100)
        self.close_connection = True

    def serve_endless(self, rest: str) -> None:
        self.answer(200, length=1 << 60)
        while True:
            self.wfile.write(bytes(65536))

    def serve_download(self, rest: str) -> None:
        self.answer(200, length=1 << 30)
        self.serve_hang(rest)

    def serve_stream(self, rest: str) -> None:
        """/stream/200/chunked/hang sends those headers, and then behaves as /hang."""
        status, framing, kind = rest.split("/")
        self.send_response(int(status))
        if framing == "chunked":
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        getattr(self, f"serve_{kind}")(rest)

    def serve_events(self, rest: str) -> None:
        """Chunks that come too slowly to add up to much."""
        while not self.server.gate.wait(0.05):
            self.wfile.write(b"1\r\n.\r\n")

    def serve_end(self, rest: str) -> None:
        self.wfile.write(b"1\r\n.\r\n0\r\n\r\n")

    def serve_unfinished(self, rest: str) -> None:
        self.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nServer: slow\r\n")
        self.serve_hang(rest)

    def serve_flaky(self, rest: str) -> None:
        """/flaky/2/status/503 behaves as /status/503 twice, and then recovers."""
        failures, kind, rest = rest.split("/")
        getattr(self, f"serve_{kind if self.visit <= int(failures) else 'ok'}")(rest)


class Website(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.lock = threading.Lock()
        self.hits: collections.Counter[str] = collections.Counter()
        self.connections = self.inside = self.most_inside = 0
        self.gate = threading.Event()
        self.barrier = threading.Barrier(1)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *args: Any) -> None:
        self.gate.set()
        self.shutdown()
        self.server_close()

    def count_inside(self, change: int) -> None:
        with self.lock:
            self.inside += change
            self.most_inside = max(self.most_inside, self.inside)

    def url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.server_port}/{path}"

    def expect_hits(self, *paths: str) -> None:
        wait_until(lambda: f"requests for {paths}", lambda: all(self.hits[f"/{path}"] for path in paths))


def lines(*urls: str) -> bytes:
    return "".join(f"{url}\n" for url in urls).encode()


class UrlcheckTest(ExampleTest):
    def setUp(self) -> None:
        super().setUp()
        self.site = self.keep(Website())

    def urlcheck(self, status: int, listing: bytes, *options: object) -> Program:
        return self.run_example(status, "urlcheck", "--timeout", WATCHDOG_S, *options, stdin=listing)

    def assert_results(self, program: Program, expected: dict[str, str]) -> None:
        """Each URL is printed once, with a result that starts as expected."""
        printed = [line.split(" ", 1) for line in program.stdout.text().splitlines()]
        self.assertCountEqual([url for url, _ in printed], list(expected))
        self.assertEqual({url: result[:len(expected[url])] for url, result in printed}, expected)

    def check(self, status: int, expected: dict[str, str], *options: object) -> Program:
        program = self.urlcheck(status, lines(*expected), *options)
        self.assert_results(program, expected)
        return program
