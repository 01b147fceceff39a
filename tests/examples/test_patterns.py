"""Runs each small example and checks its output."""

import contextlib
import errno
import json
import math
import os
import re
from typing import IO, Any, Optional

from harness import ExampleTest, example, wait_until


class Fanout(ExampleTest):
    def test_adds_up_every_file(self) -> None:
        for size in range(50):
            (self.folder / str(size)).write_text("line\n" * size * 100)
        program = self.run_example(0, "fanout", *range(50))
        self.assertEqual(program.stdout.text(), "122500 lines in 50 files\n")

    def test_the_first_error_cancels_endless_jobs_and_is_reported(self) -> None:
        program = self.run_example(1, "fanout", "/dev/zero", "/dev/zero", "missing", *["/dev/zero"] * 2000)
        self.assertEqual(program.stderr.text(), "fanout: missing: No such file or directory\n")
        self.assertEqual(program.stdout.text(), "")


class Results(ExampleTest):
    def test_every_result_arrives_once(self) -> None:
        composite = {multiple for n in range(2, 317) for multiple in range(n * n, 100000, n)}
        primes = set(range(2, 100000)) - composite
        self.assertEqual(self.run_example(0, "results").stdout.text(),
                         f"{len(primes)} primes below 100000, with sum {sum(primes)}\n")


class Recursive(ExampleTest):
    def test_walks_a_tree_far_wider_than_the_pool(self) -> None:
        for leaf in range(30 * 30):
            folder = self.folder / "tree" / str(leaf // 30) / str(leaf % 30)
            folder.mkdir(parents=True)
            (folder / "file").touch()
        (self.folder / "tree" / "loop").symlink_to(".")
        self.assertEqual(self.run_example(0, "recursive", "tree").stdout.text(), "901 files in 931 folders\n")

    def test_an_unreadable_folder_is_an_error(self) -> None:
        self.assertIn("missing: No such file", self.run_example(1, "recursive", "missing").stderr.text())


class Graph(ExampleTest):
    def test_each_target_is_built_once_and_after_what_it_needs(self) -> None:
        needs = {f"t{i}": [f"t{j}" for j in {i // 2, i // 3, i - 7} if 0 <= j < i] for i in range(60)}
        program = self.run_example(0, "graph", "echo $1", *(f"{t}:{','.join(n)}" for t, n in needs.items()))
        built = program.stdout.text().split()
        self.assertCountEqual(built, needs)
        for target, needed in needs.items():
            self.assertLessEqual(set(needed), set(built[:built.index(target)]), target)

    def test_targets_that_do_not_need_each_other_are_built_at_once(self) -> None:
        os.mkfifo(self.folder / "meeting")
        script = "case $1 in a) echo met >meeting ;; b) cat meeting ;; *) echo $1 ;; esac"
        self.assertEqual(self.run_example(0, "graph", script, "a", "b", "c:a,b").stdout.text(), "met\nc\n")

    def test_a_failure_skips_what_depends_on_it_and_nothing_else(self) -> None:
        program = self.run_example(1, "graph", "[ $1 != lib ] && echo $1",
                                   "lib", "docs", "app:lib", "site:docs", "all:site,app")
        self.assertEqual(program.stdout.text(), "docs\nsite\n")
        self.assertCountEqual(program.stderr.text().splitlines(),
                              ["graph: lib: failed", "graph: app: skipped", "graph: all: skipped"])

    def test_a_bad_graph_builds_nothing(self) -> None:
        for rules, message in {"a b:c c": "b needs c, which does not come before it", "a b:b": "b needs b",
                               "a a": "a is named twice", "": "usage"}.items():
            program = self.run_example(2, "graph", "echo $1", *rules.split())
            self.assertIn(message, program.stderr.text())
            self.assertEqual(program.stdout.text(), "")


class Trace(ExampleTest):
    def spans(self, status: int, *paths: str) -> list[dict[str, Any]]:
        return [event for event in json.loads(self.run_example(status, "trace", *paths).stdout.text())
                if event["ph"] == "X"]

    def test_each_job_is_a_span_with_the_tag_of_its_request(self) -> None:
        sizes = {f"file{i}": i * 20000 for i in range(20)}
        for name, size in sizes.items():
            (self.folder / name).write_bytes(bytes(size))
        spans = self.spans(0, *sizes)
        for tag, (name, size) in enumerate(sizes.items(), start=1):
            first, *rest = sorted((span for span in spans if span["args"]["tag"] == tag),
                                  key=lambda span: span["name"] != "open")
            self.assertEqual([span["name"] for span in (first, *rest)],
                             ["open", *["read"] * math.ceil(size / 65536)])
            self.assertEqual({span["args"]["request"] for span in (first, *rest)}, {name})
            self.assertTrue(all(span["ts"] + span["dur"] >= first["ts"] for span in rest))
        for thread in {span["tid"] for span in spans}:
            times = [(span["ts"], span["ts"] + span["dur"]) for span in spans if span["tid"] == thread]
            self.assertTrue(all(a[1] <= b[0] + 0.001 for a, b in zip(times, times[1:])), "no overlap")

    def test_any_name_gives_valid_json(self) -> None:
        texts = ['a "quote"', "back\\slash\\", "new\nline\t\x01\x7f", "caf\xe9 \u2028 \U0001f600", "%s%n"]
        broken = [b"\xff", b"cut \xe2\x82", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
        spans = self.spans(1, *texts, *map(os.fsdecode, broken))
        names = [span["args"]["request"] for span in sorted(spans, key=lambda span: span["args"]["tag"])]
        mended = [re.sub(rb"[\x80-\xff]", "\ufffd".encode(), name).decode() for name in broken]
        self.assertEqual(names, texts + mended)
        self.assertEqual({span["args"]["result"] for span in spans}, {errno.ENOENT})

    def test_a_trace_that_cannot_be_written_is_an_error(self) -> None:
        with open("/dev/full", "wb") as full:
            program = self.spawn(example("trace"), example("trace"), stdout=full)
        self.assertIn("cannot write the trace", program.expect_exit(1).stderr.text())


class Reload(ExampleTest):
    def open_when_read(self) -> IO[bytes]:
        """The file is a FIFO, so a reload stays running until the test writes to it."""
        def attempt() -> Optional[IO[bytes]]:
            with contextlib.suppress(OSError):
                return open(os.open(self.folder / "settings", os.O_WRONLY | os.O_NONBLOCK), "wb")
            return None
        return wait_until(lambda: "a reload to start", attempt)

    def test_a_thousand_changes_during_a_reload_give_one_more(self) -> None:
        os.mkfifo(self.folder / "settings")
        program = self.spawn(example("reload"), cwd=self.folder)
        program.send(b"settings\n")
        with self.open_when_read() as settings:
            (self.folder / "settings").unlink()
            (self.folder / "settings").write_text("new\n")
            program.send(b"settings\n" * 1000)
            program.end_input()
            program.stdout.expect("merged\n")
            settings.write(b"old\n")
        self.assertEqual(program.expect_exit(0).stdout.text(),
                         "1001 changes, 999 merged\nloaded settings: old\nloaded settings: new\n")

    def test_a_missing_file_is_reported_and_others_still_load(self) -> None:
        (self.folder / "other").write_text("value\r\n")
        program = self.run_example(1, "reload", stdin=b"missing\r\n\r\nother\r\n")
        self.assertEqual(program.stderr.text(), "reload: missing: No such file or directory\n")
        self.assertIn("loaded other: value\n", program.stdout.text())
