"""streamworker against a real broker: order, room, retries, dead letters, crashes and the drain."""

import fcntl
import re
from pathlib import Path
from typing import IO

from broker import Broker
from harness import ExampleTest, Program, example, wait_until, without_spare_descriptors

NEVER_MS = 86400000  # a limit that the watchdog would catch first

# Each message is one line. The handler logs it, and then its first word may ask for more.
HANDLER = """
read -r verb rest
echo "$MESSAGE_KEY/$MESSAGE_ATTEMPT/$verb $rest" >>log
case $verb in
exit) exit "$rest" ;;
flaky) [ "$MESSAGE_ATTEMPT" -gt "$rest" ] || exit 75 ;;
gate) flock --shared gate true ;;
esac
"""


class StreamworkerTest(ExampleTest):
    def setUp(self) -> None:
        super().setUp()
        self.broker = Broker(self)
        self.broker.start()
        (self.folder / "log").touch()
        self.gate: IO[str] = self.keep((self.folder / "gate").open("w"))
        fcntl.flock(self.gate, fcntl.LOCK_EX)

    def start(self, *options: object, handler: str = HANDLER, prefix: tuple[str, ...] = ()) -> Program:
        worker = self.spawn(*prefix, example("streamworker"), "--port", self.broker.port, "--workers", 2,
                            "--backoff-ms", 1, "--timeout-ms", 0, "--lease-ms", NEVER_MS,
                            "--drain-ms", NEVER_MS, *options, "sh", "-c", handler, cwd=self.folder)
        worker.stderr.expect("consuming jobs as")
        return worker

    def open_gate(self) -> None:
        fcntl.flock(self.gate, fcntl.LOCK_UN)

    def add(self, body: str, key: str = "") -> str:
        return self.broker("XADD", "jobs", "*", "key", key, "body", body)

    def log(self) -> list[str]:
        return [line.strip() for line in (self.folder / "log").read_text().splitlines()]

    def await_log(self, count: int) -> None:
        wait_until(lambda: f"{count} lines in {self.log()}", lambda: len(self.log()) >= count)

    def pending(self, *consumer: str) -> list[list[object]]:
        """Rows of id, consumer, idle time and deliveries."""
        return self.broker("XPENDING", "jobs", "workers", "-", "+", 10000, *consumer)

    def await_all_acknowledged(self) -> None:
        def finished() -> bool:
            last = self.broker("XREVRANGE", "jobs", "+", "-", "COUNT", 1)[0][0]
            groups = self.broker("XINFO", "GROUPS", "jobs")
            return any(last in group for group in groups) and not self.pending()

        wait_until(lambda: f"an end to {self.pending()}", finished)

    def statistic(self, name: str) -> int:
        return int(re.findall(rf"^{name}:(\d+)", self.broker("INFO"), re.MULTILINE)[0])

    def dead_letters(self) -> dict[str, dict[str, str]]:
        entries = [dict(zip(row[::2], row[1::2])) for _, row in self.broker("XRANGE", "jobs:dead", "-", "+")]
        return {entry.pop("failed-id"): entry for entry in entries}

    def stop(self, worker: Program, status: int = 0) -> str:
        worker.process.terminate()
        return worker.expect_exit(status).stderr.text().splitlines()[-1].removeprefix("streamworker: ")


class Handling(StreamworkerTest):
    def test_the_command_gets_the_message_as_it_is(self) -> None:
        key, body = "$(touch oops) -x", "".join(map(chr, range(256))) * 1000
        identity = self.add(body, key)
        worker = self.start(handler='cat >body; echo "$MESSAGE_ID $MESSAGE_KEY" >log')
        self.await_all_acknowledged()
        self.assertEqual(self.log(), [f"{identity} {key}"])
        self.assertTrue((self.folder / "body").read_bytes() == body.encode("latin-1"))
        self.assertEqual(self.stop(worker), "handled 1, dead 0, left 0")

    def test_a_key_keeps_its_order_through_retries_and_delays_no_other(self) -> None:
        for body, key in (("gate", "a"), ("flaky 2", "a"), ("last", "a"), ("other", "b")):
            self.add(body, key)
        worker = self.start()
        self.await_log(2)
        self.assertCountEqual(self.log(), ["a/1/gate", "b/1/other"])
        self.open_gate()
        self.await_all_acknowledged()
        self.assertEqual(self.log()[2:], ["a/1/flaky 2", "a/2/flaky 2", "a/3/flaky 2", "a/1/last"])
        self.assertEqual(self.stop(worker), "handled 4, dead 0, left 0")

    def test_hopeless_messages_become_dead_letters_with_all_their_fields(self) -> None:
        fatal, exhausted, long_key = self.add("exit 3"), self.add("exit 75", "k"), self.add("x", "k" * 4097)
        shapeless = self.broker("XADD", "jobs", "*", "text", "a\0b")
        worker = self.start("--attempts", 3)
        self.await_all_acknowledged()
        letters = self.dead_letters()
        self.assertIn("key is too long", letters.pop(long_key)["failed-reason"])
        self.assertEqual(letters, {
            fatal: {"key": "", "body": "exit 3", "failed-reason": "exit status 3"},
            exhausted: {"key": "k", "body": "exit 75", "failed-reason": "exit status 75"},
            shapeless: {"text": "a\0b", "failed-reason": "it has no body field"},
        })
        self.assertCountEqual(self.log(), ["/1/exit 3", "k/1/exit 75", "k/2/exit 75", "k/3/exit 75"])
        self.assertEqual(self.stop(worker), "handled 0, dead 4, left 0")

    def test_messages_that_end_while_the_broker_is_busy_share_one_acknowledgement(self) -> None:
        identities = [self.add(body, "k") for body in ("gate", "a", "b", "exit 3", "c", "d", "e", "last")]
        worker = self.start()
        self.await_log(1)
        self.broker("CLIENT", "PAUSE", NEVER_MS, "WRITE")
        self.open_gate()
        self.await_log(8)
        self.assertEqual(len(self.pending()), 8)
        self.broker("CLIENT", "UNPAUSE")
        self.await_all_acknowledged()
        calls = int(re.findall(r"cmdstat_xack:calls=(\d+)", self.broker("INFO", "commandstats"))[0])
        self.assertLessEqual(calls, 3, "the one that was held up, those behind it, and the last")
        self.assertEqual(list(self.dead_letters()), [identities[3]])
        self.assertEqual(self.stop(worker), "handled 7, dead 1, left 0")

    def test_a_message_takes_room_until_it_is_acknowledged(self) -> None:
        for body in ("gate", "second", "third"):
            self.add(body, "k")
        worker = self.start("--capacity", 2)
        self.await_log(1)
        self.broker("CLIENT", "PAUSE", NEVER_MS, "WRITE")
        self.open_gate()
        self.await_log(2)
        worker.process.terminate()
        worker.stderr.expect("draining 2 messages")
        self.broker("CLIENT", "UNPAUSE")
        self.assertEqual(self.stop(worker), "handled 2, dead 0, left 0")
        self.assertEqual(self.pending(), [])

    def test_a_command_that_hangs_is_killed(self) -> None:
        hanging = self.add("gate")
        worker = self.start("--timeout-ms", 50, "--attempts", 2)
        self.await_all_acknowledged()
        self.assertRegex(self.dead_letters()[hanging]["failed-reason"], "(?i)timed out|deadline")
        self.stop(worker)

    def test_a_dead_letter_that_cannot_be_written_stays_pending(self) -> None:
        self.broker("SET", "jobs:dead", "not a stream")
        self.add("exit 3")
        worker = self.start()
        worker.stderr.expect("WRONGTYPE")
        self.assertEqual(self.stop(worker), "handled 0, dead 0, left 1")
        self.assertEqual(len(self.pending()), 1)

    def test_a_command_that_cannot_start_stops_the_worker_and_costs_no_delivery(self) -> None:
        for i in range(10):
            self.add(f"sound {i}")
        scripts = {"no-first-line": ("true\n", "Exec format error"),
                   "no-interpreter": ("#!/absent\n", "No such file"),
                   "from-windows": ("#!/bin/sh\r\ntrue\r\n", "No such file"),
                   "folder": ("", "Permission denied")}
        for name, (text, problem) in scripts.items():
            script = self.folder / name
            if text:
                script.write_text(text)
            else:
                script.mkdir()
            script.chmod(0o755)
            # As under a supervisor, each run claims what the last one left.
            worker = self.run_example(2, "streamworker", "--port", self.broker.port, "--backoff-ms", 1,
                                      "--capacity", 1, "--deliveries", 1, script)
            self.assertIn(f"{name} cannot be started: {problem}", worker.stderr.text())
            (identity, _, _, deliveries), = self.pending()
            self.assertEqual((deliveries, self.dead_letters()), (0, {}))
            self.broker("XCLAIM", "jobs", "workers", "gone", 0, identity, "TIME", 1, "JUSTID")
        worker = self.start("--deliveries", 1)
        self.await_all_acknowledged()
        self.assertEqual(self.stop(worker), "handled 10, dead 0, left 0")

    def test_a_shortage_neither_stops_the_worker_nor_costs_a_delivery(self) -> None:
        worker = self.start()
        self.add("before")
        self.await_all_acknowledged()
        with without_spare_descriptors(worker):
            self.add("starved")
            worker.stderr.expect("stays pending: Too many open files")
        self.assertEqual(self.pending()[0][3], 0)
        self.add("after")
        self.await_log(2)
        self.assertEqual(self.stop(worker), "handled 2, dead 0, left 1")

    def test_the_command_inherits_all_but_the_password_and_the_message_variables(self) -> None:
        self.broker("CONFIG", "SET", "requirepass", "secret")
        identity = self.add("hello", "k")
        kept = ["MESSAGE_QUEUE_URL=queue", "MESSAGE_IDS=2", "REDISCLI_AUTH_FILE=file"]
        stale = ["MESSAGE_ID=old", "MESSAGE_KEY=old", "MESSAGE_ATTEMPT=old"]
        worker = self.spawn("env", *kept, *stale, "REDISCLI_AUTH=secret", example("streamworker"),
                            "--port", self.broker.port, "env")
        self.await_all_acknowledged()
        self.stop(worker)
        seen = re.findall(r"^(?:MESSAGE|REDISCLI)_.*", worker.stdout.text(), re.MULTILINE)
        self.assertCountEqual(seen, [*kept, f"MESSAGE_ID={identity}", "MESSAGE_KEY=k", "MESSAGE_ATTEMPT=1"])

    def test_an_empty_password_is_none(self) -> None:
        self.add("hello")
        worker = self.start(prefix=("env", "REDISCLI_AUTH="))
        self.await_all_acknowledged()
        self.assertEqual(self.stop(worker), "handled 1, dead 0, left 0")
        self.assertNotIn("cmdstat_auth", self.broker("INFO", "commandstats"))

    def test_what_can_never_work_is_refused_at_once(self) -> None:
        self.broker("SET", "text", "not a stream")
        cases = {"--capacity=0 true": "--capacity must be", "": "give the command",
                 "./absent": "no such program", "absent-program": "no such program",
                 "--stream=text true": "WRONGTYPE"}
        for arguments, message in cases.items():
            program = self.run_example(2, "streamworker", "--port", self.broker.port, *arguments.split())
            self.assertIn(message, program.stderr.text())

    def test_a_password_is_taken_from_the_environment(self) -> None:
        self.broker("CONFIG", "SET", "requirepass", "two words")
        refused = self.run_example(2, "streamworker", "--port", self.broker.port, "true")
        self.assertIn("NOAUTH", refused.stderr.text())
        wrong = self.spawn("env", "REDISCLI_AUTH=wrong", example("streamworker"),
                           "--port", self.broker.port, "true")
        self.assertIn("WRONGPASS", wrong.expect_exit(2).stderr.text())
        self.add("hello")
        worker = self.start(prefix=("env", "REDISCLI_AUTH=two words"))
        self.await_all_acknowledged()
        self.assertEqual(self.stop(worker), "handled 1, dead 0, left 0")


class Failures(StreamworkerTest):
    def test_killing_one_of_three_under_load_loses_no_message(self) -> None:
        options = ("--capacity", 8, "--lease-ms", 300, "--deliveries", 1000)
        bodies = [f"work {i}" for i in range(300)]
        for i, body in enumerate(bodies):
            self.add(body, f"key{i % 20}")
        # The victim never gets past its fifth message, so it surely dies with some running and some waiting.
        stall = 'echo >>count; [ "$(wc -l <count)" -lt 5 ] || { flock --shared gate true; exit; }'
        victim = self.start(*options, "--name", "victim", handler=stall + HANDLER)
        count = self.folder / "count"
        wait_until(lambda: "the victim to stall", lambda: count.exists() and count.stat().st_size >= 5)
        survivors = [self.start(*options), self.start(*options)]
        self.await_log(30)
        victim.close()
        self.await_all_acknowledged()
        self.assertEqual({line.split("/")[2] for line in self.log()}, set(bodies))
        self.assertEqual(self.dead_letters(), {})
        for survivor in survivors:
            self.stop(survivor)

    def test_a_live_worker_renews_its_leases(self) -> None:
        self.add("gate")
        worker = self.start("--lease-ms", 400, "--capacity", 1)
        self.await_log(1)
        for _ in range(2):
            wait_until(lambda: "the lease to age", lambda: self.pending()[0][2] >= 50)
            wait_until(lambda: "a renewal", lambda: self.pending()[0][2] < 50)
        self.assertEqual(self.pending()[0][3], 1, "a renewal is not a delivery")
        self.open_gate()
        self.assertEqual(self.stop(worker), "handled 1, dead 0, left 0")

    def test_a_message_that_outlives_its_consumers_becomes_a_dead_letter(self) -> None:
        poison, unlucky, deleted = self.add("poison"), self.add("unlucky"), self.add("deleted")
        self.broker("XGROUP", "CREATE", "jobs", "workers", 0)
        self.broker("XREADGROUP", "GROUP", "workers", "gone", "STREAMS", "jobs", ">")
        for identity, deliveries in ((poison, 3), (unlucky, 2), (deleted, 1)):
            self.broker("XCLAIM", "jobs", "workers", "gone", 0, identity, "TIME", 1, "RETRYCOUNT", deliveries)
        self.broker("XDEL", "jobs", deleted)
        worker = self.start("--deliveries", 3, "--capacity", 1)
        wait_until(lambda: f"an end to {self.pending()}", lambda: not self.pending())
        self.assertEqual((self.log(), list(self.dead_letters())), (["/1/unlucky"], [poison]))
        self.stop(worker)

    def test_it_survives_a_restart_of_the_broker(self) -> None:
        self.add("gate")
        worker = self.start("--lease-ms", 300, "--deliveries", 1000)
        self.await_log(1)
        self.broker.kill()
        self.open_gate()
        worker.stderr.expect("stays pending: the broker could not be told")
        self.broker.start()
        self.add("after")
        self.await_all_acknowledged()
        self.assertIn("/1/after", self.log())
        self.assertGreaterEqual(self.log().count("/1/gate"), 2)
        self.stop(worker)

    def test_it_waits_for_a_broker_and_recreates_a_lost_group(self) -> None:
        self.broker.kill()
        worker = self.start()
        self.broker.start()
        for count, body in enumerate(("first", "second"), start=1):
            self.broker("FLUSHALL")
            self.add(body)
            self.await_log(count)
            self.await_all_acknowledged()
        self.assertEqual(self.log(), ["/1/first", "/1/second"])
        self.stop(worker)

    def test_a_broker_that_is_out_of_memory_is_still_read_and_acknowledged(self) -> None:
        failing = self.add("exit 3", "k")
        for i in range(20):
            self.add(f"work {i}", "k")
        self.broker("XGROUP", "CREATE", "jobs", "workers", 0)
        self.broker("CONFIG", "SET", "maxmemory", 1)
        connections = self.statistic("total_connections_received")
        worker = self.start()
        worker.stderr.expect("OOM")
        self.await_log(21)
        self.assertEqual(self.stop(worker), "handled 20, dead 0, left 1")
        self.assertEqual([row[0] for row in self.pending()], [failing], "its dead letter had no room")
        self.assertEqual(self.statistic("total_connections_received"), connections + 2)

    def test_a_missing_group_is_created_once_the_broker_has_memory(self) -> None:
        self.add("hello")
        self.broker("CONFIG", "SET", "maxmemory", 1)
        worker = self.start()
        worker.stderr.expect("OOM")
        self.broker("CONFIG", "SET", "maxmemory", 0)
        self.await_all_acknowledged()
        self.assertEqual(self.stop(worker), "handled 1, dead 0, left 0")

    def test_it_takes_nothing_until_the_broker_admits_both_its_connections(self) -> None:
        def await_refusals() -> None:
            wanted = self.statistic("rejected_connections") + 2
            wait_until(lambda: "more tries", lambda: self.statistic("rejected_connections") >= wanted)

        self.add("hello")
        self.broker("CONFIG", "SET", "maxclients", 1)  # the test's own
        worker = self.start()
        await_refusals()
        self.broker("CONFIG", "SET", "maxclients", 2)
        wait_until(lambda: "one connection", lambda: self.statistic("connected_clients") == 2)
        await_refusals()
        self.assertEqual((self.log(), self.pending()), ([], []))
        self.broker("CONFIG", "SET", "maxclients", 3)
        self.await_all_acknowledged()
        self.assertEqual(self.stop(worker), "handled 1, dead 0, left 0")

    def test_it_connects_afresh_when_the_broker_becomes_a_replica(self) -> None:
        worker = self.start()
        self.add("before")
        self.await_all_acknowledged()
        connections = self.statistic("total_connections_received")
        self.broker("REPLICAOF", "127.0.0.1", self.reserve_port())
        wait_until(lambda: "a new connection",
                   lambda: self.statistic("total_connections_received") > connections)
        self.broker("REPLICAOF", "NO", "ONE")
        self.add("after")
        self.await_all_acknowledged()
        self.assertEqual(self.stop(worker), "handled 2, dead 0, left 0")


class Drain(StreamworkerTest):
    def test_it_takes_only_what_fits_and_finishes_that_after_sigterm(self) -> None:
        for i in range(20):
            self.add(f"gate {i}")
        worker = self.start("--capacity", 5)
        self.await_log(2)
        worker.process.terminate()
        worker.stderr.expect("draining 5 messages")
        self.assertEqual(len(self.pending()), 5)
        self.open_gate()
        self.assertEqual(self.stop(worker), "handled 5, dead 0, left 0")
        self.assertCountEqual(self.log(), [f"/1/gate {i}" for i in range(5)])
        self.assertEqual(self.pending(), [])

    def test_the_deadline_kills_the_commands_and_leaves_their_messages_pending(self) -> None:
        for body, key in (("exit 75", ""), ("gate", "a"), ("waiting", "a")):
            self.add(body, key)
        worker = self.start("--drain-ms", 50, "--backoff-ms", 2**31 - 1, handler="echo $$ >>pids" + HANDLER)
        self.await_log(2)
        self.assertEqual(self.stop(worker, 1), "handled 0, dead 0, left 3")
        self.assertEqual((len(self.pending()), self.dead_letters()), (3, {}))
        self.assertEqual([row[3] for row in self.pending()], [0, 0, 0], "these deliveries do not count")
        for pid in (self.folder / "pids").read_text().split():
            self.assertFalse(Path("/proc", pid).exists())
