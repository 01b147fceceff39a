"""compressd on loopback: replies, refusals, cancellation, metrics and the drain."""

import contextlib
import functools
import gzip
import http.client
import os
import random
import re
import select
import signal
import socket
import struct
import time
from pathlib import Path

from harness import WATCHDOG_S, ExampleTest, example, wait_until, without_spare_descriptors

NEVER_MS = 86400000  # a drain limit that the watchdog would catch first


def hard_text(size: int, seed: int = 0) -> bytes:
    """Two letters at random: zlib's worst case, at about 0.2 MB/s on level 9."""
    return random.Random(seed).randbytes(size).translate(b"ab" * 128)


@functools.cache
def endless_body() -> bytes:
    """Minutes of work, so it holds a worker until it is cancelled."""
    return hard_text(1 << 20) * 32


class CompressdTest(ExampleTest):
    def start(self, *options: object) -> None:
        self.port = self.reserve_port()
        self.server = self.spawn(example("compressd"), "--port", self.port, "--workers", 1, "--level", 9,
                                 "--max-body", 32 << 20, "--drain-ms", NEVER_MS, "--target-wait-ms", 0,
                                 *options)
        self.server.stderr.expect(f"listening on 127.0.0.1 port {self.port}\n")
        self.client = self.connect()

    def connect(self) -> http.client.HTTPConnection:
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=WATCHDOG_S)
        return self.keep(contextlib.closing(client))

    def fetch(self, method: str, path: str, body: object = None) -> tuple[http.client.HTTPResponse, bytes]:
        self.client.request(method, path, body)
        response = self.client.getresponse()
        return response, response.read()

    def post(self, body: object) -> http.client.HTTPConnection:
        """Sends a request on a connection of its own, and leaves the reply unread."""
        client = self.connect()
        client.request("POST", "/compress", body)
        return client

    def begin_upload(self, size: int, sent: int = 0, **headers: str) -> http.client.HTTPConnection:
        """Announces `size` zero bytes, and sends only the first `sent`."""
        client = self.connect()
        client.request("POST", "/compress", bytes(sent), {"Content-Length": str(size), **headers})
        return client

    def await_all_read(self) -> None:
        """Waits until no byte is on its way to the server."""
        def in_transit() -> bool:
            rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
            end = f":{self.port:04X}"
            return any(int(row[4][9:], 16) for row in rows if row[1].endswith(end)) or \
                any(int(row[4][:8], 16) for row in rows if row[2].endswith(end))

        wait_until(lambda: "the server to read", lambda: not in_transit())
        self.metrics()  # the loop has dealt with what it read before it answers this

    def assert_compressed(self, client: http.client.HTTPConnection, body: bytes) -> None:
        response = client.getresponse()
        self.assertEqual((response.status, response.headers["Content-Type"]), (200, "application/gzip"))
        self.assertTrue(gzip.decompress(response.read()) == body, "the reply decompresses to the request")

    def metrics(self) -> dict[str, float]:
        text = self.fetch("GET", "/metrics")[1].decode()
        found = re.findall(r'^ringpool_(?:jobs?_)?(\w+)\{pool="compressd"\} (\S+)$', text, re.MULTILINE)
        return {name: float(value) for name, value in found}

    def await_metrics(self, **expected: int) -> None:
        wait_until(lambda: f"{expected} in {self.metrics()}",
                   lambda: expected.items() <= self.metrics().items())

    def occupy_worker(self) -> http.client.HTTPConnection:
        client = self.post(endless_body())
        self.await_metrics(active=1, queued=0)
        return client

    def begin_drain(self) -> None:
        self.server.process.terminate()
        self.server.stderr.expect("draining")

    def ending(self, status: int) -> dict[str, int]:
        """Waits for the exit, checks that every accepted job ended once, and returns the counts."""
        summary = self.server.expect_exit(status).stderr.text().splitlines()[-1]
        counts = {name: int(count) for name, count in re.findall(r"(\w+) (\d+)", summary)}
        self.assertEqual(counts["succeeded"] + counts["failed"], counts["accepted"], summary)
        self.assertEqual(counts["collected"], counts["accepted"], summary)
        return counts

    def stop(self) -> dict[str, int]:
        self.begin_drain()
        return self.ending(0)


class Requests(CompressdTest):
    def test_bodies_come_back_gzipped(self) -> None:
        self.start()
        for body in (b"", b"x", bytes(16384), bytes(3 << 20), random.Random(1).randbytes(1 << 20)):
            self.client.request("POST", "/compress", body)
            self.assert_compressed(self.client, body)
        self.assert_compressed(self.post(iter([b"in ", b"chunks"])), b"in chunks")
        self.assertEqual(self.stop()["succeeded"], 6)

    def test_a_pipelined_request_is_not_taken_for_a_disconnect(self) -> None:
        self.start()
        blocker = self.occupy_worker()
        first = self.post(b"first")
        self.await_metrics(queued=1)
        first.sock.sendall(b"POST /compress HTTP/1.1\r\nConnection: close\r\nContent-Length: 1\r\n\r\nx")
        blocker.close()
        with first.sock.makefile("rb") as replies:
            self.assertEqual(re.findall(rb"HTTP/1.1 (\d+)", replies.read()), [b"200", b"200"])
        self.stop()

    def test_other_paths_and_methods_are_refused(self) -> None:
        self.start()
        for method, path, status in (("GET", "/", 404), ("GET", "/compress", 405), ("POST", "/metrics", 405)):
            self.assertEqual(self.fetch(method, path)[0].status, status)
        self.assertEqual(self.stop()["accepted"], 0)

    def test_oversized_bodies_get_413_and_no_job(self) -> None:
        self.start("--max-body", 1000)
        for body in (bytes(1001), bytes(4 << 20)):
            self.assertEqual(self.post(body).getresponse().status, 413)
        chunked = self.connect()
        chunked.request("POST", "/compress", b"3e9\r\n", {"Transfer-Encoding": "chunked"})
        self.assertEqual(chunked.getresponse().status, 413)
        self.assert_compressed(self.post(bytes(1000)), bytes(1000))
        self.assertEqual(self.stop()["accepted"], 1)

    def test_an_oversized_body_is_refused_before_it_is_sent(self) -> None:
        self.start("--max-body", 1000)
        for client in (self.begin_upload(1001, Expect="100-continue"), self.begin_upload(1001)):
            self.assertEqual(client.sock.recv(12, socket.MSG_WAITALL), b"HTTP/1.1 413")
        welcome = self.begin_upload(1000, Expect="100-continue")
        self.assertEqual(welcome.sock.recv(12, socket.MSG_PEEK), b"HTTP/1.1 100")
        welcome.send(bytes(1000))
        self.assert_compressed(welcome, bytes(1000))
        self.stop()

    def test_head_is_answered_like_get_with_no_body(self) -> None:
        self.start()
        self.client.connect()
        paths = (b"/health", b"/metrics", b"/compress", b"/absent")
        self.client.sock.sendall(b"".join(b"HEAD %b HTTP/1.1\r\n\r\n" % path for path in paths) +
                                 b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
        with self.client.sock.makefile("rb") as replies:
            *heads, body = replies.read().split(b"\r\n\r\n")
        self.assertEqual([head[:12] for head in heads],
                         [b"HTTP/1.1 %d" % status for status in (200, 200, 405, 404, 200)])
        self.assertEqual(body, b"ok\n")
        self.stop()

    def test_a_full_pool_answers_503_until_it_has_room(self) -> None:
        self.start("--capacity", 1)
        blocker = self.occupy_worker()
        waiting = self.post(b"waiting")
        self.await_metrics(queued=1)
        refused = self.fetch("POST", "/compress", b"refused")[0]
        self.assertEqual((refused.status, refused.headers["Retry-After"]), (503, "1"))
        blocker.close()
        self.assert_compressed(waiting, b"waiting")
        self.assert_compressed(self.post(b"later"), b"later")
        self.assertEqual(self.stop()["rejected"], 1)

    def test_while_requests_wait_too_long_fewer_may_wait(self) -> None:
        self.start("--target-wait-ms", 5)
        blocker = self.occupy_worker()
        waiting = self.post(b"waiting")
        self.await_metrics(queued=1, limit=1, capacity=64)
        self.assertEqual(self.fetch("POST", "/compress", b"refused")[0].status, 503)
        blocker.close()
        self.assert_compressed(waiting, b"waiting")
        self.await_metrics(limit=64)
        self.assertEqual(self.stop()["rejected"], 1)

    def test_health_and_metrics_are_answered_while_bulk_work_fills_the_pool(self) -> None:
        self.start("--capacity", 1)
        blocker = self.occupy_worker()
        waiting = self.post(b"waiting")
        self.await_metrics(active=1, queued=1)
        response, body = self.fetch("GET", "/health")
        self.assertEqual((response.status, body), (200, b"ok\n"))
        self.await_metrics(active=1, queued=1, completed_total=0)
        blocker.close()
        self.assert_compressed(waiting, b"waiting")
        self.assertEqual(self.stop()["accepted"], 2)

    def test_out_of_descriptors_it_backs_off_and_recovers(self) -> None:
        def cpu_seconds() -> float:
            fields = Path(f"/proc/{self.server.process.pid}/stat").read_text().split()
            return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

        self.start()
        self.metrics()
        with without_spare_descriptors(self.server):
            waiting = self.post(b"patient")
            self.server.stderr.expect("new connections must wait: Too many open files")
            before = cpu_seconds()
            time.sleep(0.5)  # long enough for several more tries, or for a spin to show
            self.assertLess(cpu_seconds() - before, 0.1)
            self.assertEqual(self.fetch("GET", "/health")[0].status, 200)
        self.assert_compressed(waiting, b"patient")
        self.stop()
        self.assertEqual(self.server.stderr.text().count("Too many open files"), 1)

    def test_metrics_count_and_time_the_jobs(self) -> None:
        self.start("--workers", 3, "--capacity", 7)
        self.assert_compressed(self.post(b"one"), b"one")
        self.await_metrics(workers=3, capacity=7, submitted_total=1, succeeded_total=1, run_seconds_count=1)
        response = self.fetch("GET", "/metrics")[0]
        self.assertEqual(response.headers["Content-Type"], "text/plain; version=0.0.4")
        self.stop()

    def test_bad_options_and_a_taken_port_are_named(self) -> None:
        taken = self.keep(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        cases = {"--level=10": "--level must be", "--capacity=": "--capacity must be", "extra": "'extra'",
                 "--max-buffered=1000": "--max-buffered must be at least twice --max-body",
                 "--workers=1": f"cannot listen on 127.0.0.1 port {taken}: Address already in use"}
        for option, message in cases.items():
            self.assertIn(message, self.run_example(2, "compressd", "--port", taken, option).stderr.text())
        self.assertIn("--drain-ms", self.run_example(0, "compressd", "--help").stdout.text())


class Memory(CompressdTest):
    def assert_refused(self, client: http.client.HTTPConnection) -> None:
        response = client.getresponse()
        self.assertEqual((response.status, response.headers["Retry-After"]), (503, "1"))

    def test_unfinished_uploads_beyond_the_cap_get_503(self) -> None:
        size = 100000
        self.start("--max-body", size, "--max-buffered", 4 * size + size // 2)
        uploads = []
        for _ in range(20):
            uploads.append(self.begin_upload(size, size - 1))
            self.await_all_read()
        for refused in uploads[4:]:
            self.assert_refused(refused)
        self.assertEqual(select.select([upload.sock for upload in uploads[:4]], [], [], 0)[0], [])

        # Both an upload that is finished and one that is abandoned give their share back.
        for upload in uploads[:2]:
            upload.send(b"\0")
            self.assert_compressed(upload, bytes(size))
        for upload in uploads[2:4]:
            upload.sock.shutdown(socket.SHUT_WR)
            self.assertEqual(upload.sock.recv(1), b"")
        again = [self.begin_upload(size, size - 1) for _ in range(4)]
        self.await_all_read()
        for upload in again:
            upload.send(b"\0")
            self.assert_compressed(upload, bytes(size))
        self.assertEqual(self.stop()["accepted"], 6)

    def test_health_is_answered_at_the_cap(self) -> None:
        self.start("--max-body", 1000, "--max-buffered", 2000)
        uploads = [self.begin_upload(1000, 999) for _ in range(3)]
        self.await_all_read()
        self.assertEqual(self.fetch("GET", "/health")[0].status, 200)
        for upload in uploads:
            upload.close()
        self.stop()

    def test_waiting_jobs_and_unread_replies_count_against_the_cap(self) -> None:
        body = random.Random(4).randbytes(1 << 20) * 12  # its reply is more than socket buffers hold
        self.start("--max-buffered", 64 << 20)
        unread = self.post(body)
        self.await_metrics(succeeded_total=1)
        blocker = self.occupy_worker()  # 32 MiB
        waiting = self.post(bytes(18 << 20))
        self.await_metrics(queued=1)
        self.assert_refused(self.post(body[:3 << 20]))
        self.assert_refused(self.post(iter([body])))
        blocker.close()
        self.assert_compressed(unread, body)
        self.assert_compressed(waiting, bytes(18 << 20))
        self.stop()

    def test_a_connection_is_not_charged_for_its_earlier_requests(self) -> None:
        self.start("--max-body", 10000, "--max-buffered", 20000)
        for path, status in (("/compress", 200), ("/health", 405), ("/absent", 404)) * 3:
            self.assertEqual(self.fetch("POST", path, bytes(10000))[0].status, status)
        self.stop()


class Disconnects(CompressdTest):
    def test_closing_cancels_a_running_job(self) -> None:
        self.start()
        self.occupy_worker().close()
        self.await_metrics(active=0, started_total=1, failed_total=1)
        self.stop()

    def test_a_reset_cancels_a_running_job(self) -> None:
        self.start()
        client = self.occupy_worker()
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
        self.await_metrics(active=0, started_total=1, failed_total=1)
        self.stop()

    def test_a_waiting_job_whose_client_left_never_starts(self) -> None:
        self.start()
        blocker = self.occupy_worker()
        waiting = self.post(iter([b"chunked"]))
        self.await_metrics(queued=1)
        waiting.close()
        self.metrics()  # the loop sees the close no later than this request
        blocker.close()
        self.await_metrics(completed_total=2, started_total=1, discarded_total=1)
        self.stop()

    def test_leaving_in_the_middle_of_a_reply_does_not_hold_up_the_drain(self) -> None:
        self.start("--level", 1)
        client = self.post(random.Random(2).randbytes(1 << 20) * 12)  # more than socket buffers hold
        client.getresponse().close()
        client.close()
        self.assertEqual(self.stop()["succeeded"], 1)


class Drain(CompressdTest):
    def test_accepted_requests_are_answered_and_new_ones_refused(self) -> None:
        self.start()
        blocker = self.occupy_worker()
        body = random.Random(3).randbytes(1 << 20) * 12  # its reply outlasts its job
        waiting = self.post(body)
        self.await_metrics(queued=1)
        self.begin_drain()
        self.assertRaises(ConnectionRefusedError, self.connect().connect)
        refused = self.fetch("POST", "/compress", b"on an open connection")[0]
        self.assertEqual((refused.status, refused.headers["Connection"]), (503, "close"))
        blocker.close()
        self.assert_compressed(waiting, body)
        self.assertEqual(self.ending(0)["succeeded"], 1)

    def test_uploads_that_have_begun_are_finished_and_answered(self) -> None:
        self.start()
        in_body, in_headers = self.begin_upload(2000, 1000), self.connect()
        invited = self.begin_upload(1000, Expect="100-continue")
        in_headers.send(b"POST /compress HTTP/1.1\r\n")
        abandoned = self.begin_upload(2000, 1000)
        self.await_all_read()
        self.begin_drain()
        self.server.stderr.expect("draining 4 requests")
        abandoned.close()
        for client, size in ((in_body, 2000), (invited, 1000)):
            client.send(bytes(1000))
            self.assert_compressed(client, bytes(size))
        in_headers.send(b"Content-Length: 1\r\n\r\nx")
        self.assertEqual(in_headers.sock.recv(12, socket.MSG_WAITALL), b"HTTP/1.1 200")
        self.assertEqual(self.ending(0)["succeeded"], 3)

    def test_an_upload_that_outlasts_the_deadline_is_reported(self) -> None:
        self.start("--drain-ms", 100)
        self.begin_upload(2000, 1000)
        self.await_all_read()
        self.begin_drain()
        self.assertEqual(self.ending(1)["accepted"], 0)

    def test_a_drain_fails_the_health_check_and_still_gives_metrics(self) -> None:
        self.start()
        probe = self.connect()
        probe.connect()
        blocker = self.occupy_worker()
        self.begin_drain()
        probe.request("GET", "/health")
        self.assertEqual(probe.getresponse().status, 503)
        self.assertEqual(self.metrics()["active"], 1)
        blocker.close()
        self.ending(0)

    def test_the_deadline_cancels_what_is_left(self) -> None:
        self.start("--drain-ms", 100)
        clients = [self.occupy_worker(), self.post(b"waiting")]
        self.await_metrics(queued=1)
        self.begin_drain()
        self.assertEqual([client.getresponse().status for client in clients], [503, 503])
        self.assertEqual(self.ending(1)["failed"], 2)

    def test_sigterm_under_overload_ends_every_accepted_job_once(self) -> None:
        connections, wanted = 16, 25
        self.start("--workers", 2, "--capacity", 4)
        (self.folder / "body").write_bytes(hard_text(8192))
        wrk = self.spawn("wrk", "--threads", 1, "--connections", connections, "--duration", 2 * WATCHDOG_S,
                         "--script", Path(__file__).with_name("post.lua"),
                         f"http://127.0.0.1:{self.port}/compress", "--", self.folder / "body")
        wait_until(lambda: "wrk to overload the pool", lambda: self.metrics()["rejected_total"] > 0)

        samples: list[bytes] = []

        def sample() -> bool:
            for _ in range(50):
                body = hard_text(200, seed=len(samples))
                response, reply = self.fetch("POST", "/compress", body)
                self.assertIn(response.status, (200, 503))
                if response.status == 200:
                    self.assertEqual(gzip.decompress(reply), body)
                    samples.append(body)
            return len(samples) >= wanted

        wait_until(lambda: f"{wanted} samples, not {len(samples)}", sample)
        self.assertIsNone(wrk.process.poll(), "wrk is still running")
        counts = self.stop()
        wrk.process.send_signal(signal.SIGINT)
        report = wrk.expect_exit(0).stdout.text()

        self.assertEqual(counts["failed"], 0)
        answered = int(re.findall(r"(\d+) requests in", report)[0])
        refused = int(re.findall(r"Non-2xx or 3xx responses: (\d+)", report)[0])
        unread = counts["succeeded"] - (answered - refused) - len(samples)
        self.assertIn(unread, range(connections + 1), f"wrk may stop before its last replies\n{report}")
