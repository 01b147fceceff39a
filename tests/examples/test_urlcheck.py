"""urlcheck against a loopback server: results, limits, retries, the terminal and Ctrl-C."""

import os
import pty
import resource
import signal
import socket
import threading
import time
import urllib.parse
from unittest import mock

from harness import WATCHDOG_S, Output, Program, example, wait_until, without_spare_descriptors
from website import UrlcheckTest, Website, lines

NEVER_S = 86400  # a timeout that the watchdog would catch first


class Results(UrlcheckTest):
    def redirect(self, target: str) -> str:
        return self.site.url("redirect/" + urllib.parse.quote(target, safe=""))

    def test_five_workers_check_a_thousand_urls_five_at_once(self) -> None:
        self.site.barrier = threading.Barrier(5)
        paths = [f"together/{i}" for i in range(1000)]
        program = self.check(0, {self.site.url(path): "UP" for path in paths}, "--workers", 5)
        self.assertEqual(program.stderr.text(), "1000 up, 0 down, 0 unknown\n")
        self.assertEqual(self.site.hits, {f"/{path}": 1 for path in paths})
        self.assertEqual(self.site.most_inside, 5)
        self.assertEqual(self.site.connections, 5, "each worker keeps its one connection")

    def test_a_list_longer_than_the_pool_is_checked_in_full(self) -> None:
        self.check(0, {self.site.url(f"ok/{i}"): "UP" for i in range(1500)})

    def test_failing_and_refused_endpoints_are_told_apart(self) -> None:
        url = self.site.url
        program = self.check(1, {
            url("status/204"): "UP",
            url("endless"): "UP",
            url("status/404"): "UNKNOWN (404)",
            url("status/500"): "UNKNOWN (500)",
            url("status/000"): "DOWN (",
            url("drop"): "DOWN (",
            url("truncate"): "DOWN (",
            f"http://127.0.0.1:{self.reserve_port()}/": "DOWN (Could",
        })
        self.assertEqual(program.stderr.text(), "2 up, 4 down, 2 unknown\n")

    def test_hanging_endpoints_time_out(self) -> None:
        hanging = {self.site.url(path): "DOWN (Timed out)" for path in ("hang", "stall", "hang/again")}
        self.check(1, hanging, "--timeout", 0.2, "--workers", 2)

    def test_a_stream_that_never_ends_is_judged_by_its_status(self) -> None:
        paths = ["stream/200/chunked/events", "stream/200/chunked/hang", "stream/200/plain/events",
                 "download"]
        expected = {self.site.url(path): "UP" for path in paths}
        expected[self.redirect("/stream/200/chunked/events")] = "UP"
        expected[self.site.url("stream/503/chunked/events")] = "UNKNOWN (503)"
        self.check(1, expected, "--timeout", NEVER_S)

    def test_a_stream_is_up_under_a_short_timeout_too(self) -> None:
        self.check(0, {self.site.url("stream/200/chunked/events"): "UP"}, "--timeout", 0.3, "--retries", 5)

    def test_half_an_answer_is_not_a_stream(self) -> None:
        urls = [self.site.url("unfinished"), self.redirect("/hang"), self.site.url("stream/200/chunked/drop")]
        self.check(1, dict.fromkeys(urls, "DOWN ("), "--timeout", 0.3)

    def test_transfers_that_end_as_they_time_out_are_each_reported_once(self) -> None:
        urls = [self.site.url(f"ok/{i}") for i in range(500)]
        listing = lines(*urls, self.site.url("hang"))
        program = self.urlcheck(1, listing, "--timeout", 0.002, "--workers", 8)
        self.assert_results(program, dict.fromkeys(listing.decode().split(), ""))
        results = {line.split(" ", 1)[1] for line in program.stdout.text().splitlines()}
        self.assertLessEqual(results, {"UP", "DOWN (Timed out)"})

    def test_a_page_in_chunks_keeps_its_connection(self) -> None:
        self.check(0, {self.site.url(f"stream/{status}/chunked/end"): "UP" for status in (200, 201, 202)},
                   "--workers", 1)
        self.assertEqual(self.site.connections, 1)

    def test_cookies_last_through_one_urls_redirects_and_no_longer(self) -> None:
        self.check(0, {self.site.url("cookie/a"): "UP", self.site.url("cookie/b"): "UP"}, "--workers", 1)
        self.assertEqual(self.site.hits, {"/cookie/a": 2, "/cookie/b": 2})

    def test_a_slow_endpoint_delays_no_other(self) -> None:
        program = self.spawn(example("urlcheck"), "--workers", 2, "--timeout", NEVER_S)
        slow, quick = self.site.url("slow"), [self.site.url(f"ok/{i}") for i in range(20)]
        program.send(lines(slow, *quick))
        program.end_input()
        program.stdout.expect("ok/19 UP\n")
        self.site.gate.set()
        program.expect_exit(0)
        self.assertEqual(program.stdout.text().splitlines(), [f"{url} UP" for url in [*quick, slow]])

    def test_a_lookup_that_hangs_times_out_and_delays_no_other(self) -> None:
        if not (library := os.environ.get("RINGPOOL_HANGING_LOOKUP")):
            self.skipTest("needs libcurl 7.87, and RINGPOOL_HANGING_LOOKUP")
        with mock.patch.dict(os.environ, ASAN_OPTIONS="verify_asan_link_order=0"):
            program = self.spawn("env", f"LD_PRELOAD={library}", example("urlcheck"), "--timeout", 0.3,
                                 "--retries", 1)
        program.stderr.expect("lookups will hang")
        program.send(lines("http://hangs.invalid/"))
        program.stdout.expect(r"hangs.invalid/ DOWN \(Timed out\)")
        program.send(lines(self.site.url("ok")))
        program.end_input()
        program.expect_exit(1)
        self.site.expect_hits("ok")

    def test_redirects_are_followed_but_not_for_ever(self) -> None:
        self.check(1, {self.redirect("/ok"): "UP", self.redirect("/status/410"): "UNKNOWN (410)",
                       self.site.url("loop"): "DOWN ("})
        self.assertEqual(self.site.hits["/loop"], 11)

    def test_other_schemes_are_neither_opened_nor_followed(self) -> None:
        other = self.keep(socket.create_server(("127.0.0.1", 0)))
        other.setblocking(False)
        (self.folder / "page").write_text("local")
        targets = [f"{scheme}://127.0.0.1:{other.getsockname()[1]}/" for scheme in ("ftp", "gopher", "dict")]
        targets.append((self.folder / "page").as_uri())

        listed = self.urlcheck(1, lines(*targets))
        self.assertEqual(listed.stdout.text(), "")
        self.assertEqual(listed.stderr.text().count("does not start with http:// or https://"), 4)
        self.check(1, {self.redirect(target): "DOWN (Answered or redirected with" for target in targets})
        self.assertRaises(BlockingIOError, other.accept)

    def test_https_starts_a_handshake_directly_and_after_a_redirect(self) -> None:
        secure = self.keep(socket.create_server(("127.0.0.1", 0)))
        secure.settimeout(WATCHDOG_S)
        target = f"https://127.0.0.1:{secure.getsockname()[1]}/"
        for url in (target, self.redirect(target)):
            program = self.spawn(example("urlcheck"), "--timeout", NEVER_S)
            program.send(lines(url))
            program.end_input()
            with secure.accept()[0] as client:
                client.settimeout(WATCHDOG_S)
                self.assertEqual(client.recv(1), b"\x16", "a TLS handshake record")
            self.assert_results(program.expect_exit(1), {url: "DOWN ("})

    def test_the_suite_ignores_the_environments_proxies(self) -> None:
        proxy = f"http://127.0.0.1:{self.reserve_port()}"
        with mock.patch.dict(os.environ, http_proxy=proxy, ALL_PROXY=proxy, no_proxy="", NO_PROXY=""):
            self.check(0, {self.site.url("ok"): "UP"})

    def test_results_that_cannot_be_written_stop_the_run(self) -> None:
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as broken:
            program = self.spawn(example("urlcheck"), "--timeout", NEVER_S, stdout=broken)
        program.send(lines(self.site.url("hang"), self.site.url("ok")))
        program.end_input()
        self.assertIn("cannot write the results", program.expect_exit(2).stderr.text())


class Limits(UrlcheckTest):
    def test_a_host_at_its_limit_delays_no_other(self) -> None:
        program = self.spawn(example("urlcheck"), "--per-host", 2, "--timeout", NEVER_S)
        spellings = ["localhost", "LOCALHOST", "user@LocalHost"] * 4
        slow = [self.site.url(f"slow/{i}").replace("127.0.0.1", host) for i, host in enumerate(spellings)]
        program.send(lines(*slow, self.site.url("ok")))
        program.end_input()
        program.stdout.expect("/ok UP\n")
        wait_until(lambda: "two requests at once", lambda: self.site.inside == 2)
        self.assertCountEqual(self.site.hits, ["/slow/0", "/slow/1", "/ok"])
        self.site.gate.set()
        self.assertEqual(program.expect_exit(0).stderr.text(), "13 up, 0 down, 0 unknown\n")
        self.assertEqual(self.site.most_inside, 2)

    def test_the_rate_spaces_the_requests(self) -> None:
        start = time.monotonic()
        self.check(0, {self.site.url(f"ok/{i}"): "UP" for i in range(11)}, "--rate", 20)
        self.assertGreaterEqual(time.monotonic() - start, 0.5)

    def test_threads_start_only_as_requests_need_them(self) -> None:
        program = self.spawn(example("urlcheck"), "--workers", 60, "--timeout", NEVER_S)
        program.send(lines(*(self.site.url(f"slow/{i}") for i in range(3))))
        wait_until(lambda: "three requests at once", lambda: self.site.inside == 3)
        self.assertLess(len(os.listdir(f"/proc/{program.process.pid}/task")), 10)

    def test_a_thousand_transfers_run_at_once_on_a_few_threads(self) -> None:
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        if limits[1] < 8192:
            self.skipTest("the hard limit on open files is too low for a thousand requests")
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (8192, limits[1]))  # for the server
        urls = [self.site.url(f"slow/{i}") for i in range(1100)]
        program = self.spawn(example("urlcheck"), "--workers", 1000, "--timeout", NEVER_S)
        program.send(lines(*urls))
        program.end_input()
        wait_until(lambda: f"a thousand at once, not {self.site.inside}", lambda: self.site.inside >= 1000)
        self.assertLess(len(os.listdir(f"/proc/{program.process.pid}/task")), 10)
        self.site.gate.set()
        self.assert_results(program.expect_exit(0), dict.fromkeys(urls, "UP"))
        self.assertEqual(self.site.most_inside, 1000)

    def test_more_workers_than_descriptors_blame_no_site(self) -> None:
        urls = [self.site.url(f"slow/{i}") for i in range(400)]
        program = self.spawn("prlimit", "--nofile=1024", example("urlcheck"), "--workers", 300,
                             "--timeout", NEVER_S)
        program.send(lines(*urls))
        program.end_input()
        allowed = int(program.stderr.expect(r"allows (\d+) requests at once, not 300")[1])
        wait_until(lambda: f"{allowed} requests at once", lambda: self.site.inside == allowed)
        self.site.gate.set()
        self.assert_results(program.expect_exit(0), dict.fromkeys(urls, "UP"))

    def test_running_out_of_descriptors_is_not_checked_rather_than_down(self) -> None:
        other = self.keep(Website())
        program = self.spawn(example("urlcheck"), "--workers", 1, "--timeout", NEVER_S)
        program.send(lines(self.site.url("ok")))
        program.stdout.expect("UP")
        with without_spare_descriptors(program):
            program.send(lines(other.url("ok/starved")))
            program.stderr.expect("ok/starved: not checked: ")
        program.send(lines(other.url("ok")))
        program.end_input()
        self.assert_results(program.expect_exit(2), {self.site.url("ok"): "UP", other.url("ok"): "UP"})
        self.assertIn("2 up, 0 down, 0 unknown, 1 not checked", program.stderr.text())


class Retries(UrlcheckTest):
    def test_a_broken_handshake_is_retried(self) -> None:
        secure = self.keep(socket.create_server(("127.0.0.1", 0)))
        secure.settimeout(WATCHDOG_S)
        url = f"https://127.0.0.1:{secure.getsockname()[1]}/"
        program = self.spawn(example("urlcheck"), "--retries", 1, "--timeout", NEVER_S)
        program.send(lines(url))
        program.end_input()
        for _ in range(2):
            self.keep(secure.accept()[0]).shutdown(socket.SHUT_WR)
        self.assert_results(program.expect_exit(1), {url: "DOWN (SSL connect error)"})

    def test_transient_failures_are_retried_until_they_recover(self) -> None:
        paths = ["flaky/2/status/503", "flaky/1/status/429", "flaky/2/truncate/"]
        self.check(0, {self.site.url(path): "UP" for path in paths}, "--retries", 5)
        self.assertEqual([self.site.hits[f"/{path}"] for path in paths], [3, 2, 3])

    def test_retries_are_counted_and_spare_lasting_failures(self) -> None:
        self.check(1, {self.site.url(f"status/{s}"): f"UNKNOWN ({s})" for s in (503, 404)}, "--retries", 2)
        self.assertEqual(self.site.hits, {"/status/503": 3, "/status/404": 1})

    def test_nothing_is_retried_by_default(self) -> None:
        self.check(1, {self.site.url("flaky/1/status/503"): "UNKNOWN (503)"})

    def test_a_timeout_is_retried_with_a_fresh_limit(self) -> None:
        self.check(0, {self.site.url("flaky/1/hang/"): "UP"}, "--retries", 20, "--timeout", 0.5)


class Interruption(UrlcheckTest):
    def test_ctrl_c_aborts_transfers_in_flight_and_prints_a_summary(self) -> None:
        program = self.spawn(example("urlcheck"), "--workers", 2, "--timeout", NEVER_S, "--retries", 3)
        program.send(lines(*map(self.site.url, ("ok", "status/404", "hang", "stall"))))
        self.site.expect_hits("hang", "stall")
        program.process.send_signal(signal.SIGINT)  # with standard input still open
        self.assertEqual(program.expect_exit(130).stderr.text(),
                         "interrupted: 1 up, 0 down, 1 unknown, 2 not checked\n")
        self.assert_results(program, {self.site.url("ok"): "UP", self.site.url("status/404"): "UNKNOWN"})

    def test_sigterm_discards_a_full_pool_of_waiting_urls(self) -> None:
        listing = self.folder / "urls"
        listing.write_bytes(lines(*(self.site.url(f"hang/{i}") for i in range(5000))))
        terminal, program = self.on_terminal("--workers", 1, listing)
        self.site.expect_hits("hang/0")
        terminal.expect("checked 0 of 1026")  # one running, 1,024 waiting, and one waiting for room
        program.process.terminate()
        program.expect_exit(143)
        self.assertIn("interrupted: 0 up, 0 down, 0 unknown, 1026 not checked", terminal.text())
        self.assertEqual(self.site.hits, {"/hang/0": 1})

    def test_a_terminal_shows_progress_until_ctrl_c_is_typed(self) -> None:
        listing = self.folder / "urls"
        listing.write_bytes(lines(*map(self.site.url, ("ok", "slow", "hang"))))
        terminal, program = self.on_terminal(listing)
        terminal.expect("checked 1 of 3, 1 up$")
        self.site.gate.set()
        terminal.expect("checked 2 of 3, 2 up$")
        os.write(self.keyboard, b"\x03")
        program.expect_exit(130)
        visible = [row.rpartition("\r\033[K")[2] for row in terminal.text().split("\r\n")]
        self.assertEqual([row.replace("^C", "") for row in visible],
                         [self.site.url("ok UP"), self.site.url("slow UP"),
                          "interrupted: 2 up, 0 down, 0 unknown, 1 not checked", ""])

    def on_terminal(self, *args: object) -> tuple[Output, Program]:
        self.keyboard, screen = pty.openpty()
        program = self.spawn("setsid", "--ctty", example("urlcheck"), "--timeout", NEVER_S, *args,
                             stdin=screen, stdout=screen, stderr=screen)
        os.close(screen)
        return Output(open(self.keyboard, "rb", buffering=0)), program
