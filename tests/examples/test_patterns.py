"""Runs each small example and checks its output."""

import contextlib
import os
from typing import IO, Optional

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
