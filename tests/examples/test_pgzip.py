"""pgzip: what it writes, how much it holds, and what it does when it cannot go on."""

import fcntl
import gzip
import os
import random
import subprocess
import zlib

from harness import WATCHDOG_S, ExampleTest, Program, example, wait_until

BLOCK = 128 * 1024


def prose(size: int) -> bytes:
    """Text that repeats at every distance, so that a block with no dictionary would be larger."""
    chance = random.Random(size)
    words = [chance.randbytes(chance.randint(2, 8)).hex() for _ in range(2000)]
    return " ".join(chance.choices(words, k=size // 5)).encode()[:size]


class Pgzip(ExampleTest):
    def compress(self, data: bytes, *options: object) -> bytes:
        output = self.run_example(0, "pgzip", *options, stdin=data).stdout
        output.thread.join(WATCHDOG_S)
        return output.data

    def start(self, data: bytes, *command: object, **options: object) -> Program:
        (self.folder / "input").write_bytes(data)
        self.input = self.keep((self.folder / "input").open("rb", buffering=0))
        return self.spawn(*command, stdin=self.input, **options)

    def test_every_size_around_a_block_comes_back(self) -> None:
        for size in (0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK):
            with self.subTest(size):
                data = prose(size)
                self.assertTrue(gzip.decompress(self.compress(data)) == data)

    def test_gzip_restores_a_large_mixed_input_whatever_the_threads(self) -> None:
        data = (random.Random(1).randbytes(BLOCK + 7) + bytes(5 * BLOCK) + prose(BLOCK // 3)) * 20
        packed = self.compress(data, "-1", "-p", 7)
        restored = subprocess.run(["gzip", "-d"], input=packed, stdout=subprocess.PIPE, check=True).stdout
        self.assertTrue(restored == data)
        self.assertTrue(self.compress(data, "-1c", "-p1") == packed)

    def test_each_level_is_about_as_small_as_a_serial_stream(self) -> None:
        data = prose(4 * BLOCK)
        for level, options in ((1, ["-1"]), (6, []), (9, ["-9"])):
            self.assertLess(len(self.compress(data, *options)), 1.005 * len(zlib.compress(data, level)))
        self.assertLess(len(self.compress(data, "-9")), len(self.compress(data, "-1")))

    def test_a_stalled_reader_stops_the_input(self) -> None:
        data = random.Random(2).randbytes(BLOCK) * 40
        reader, writer = os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, BLOCK // 2)
        program = self.start(data, example("pgzip"), "-1", "-p", 2, stdout=writer)
        os.close(writer)
        wait_until(lambda: "a full pool", lambda: self.input.tell() > 8 * BLOCK)
        packed = b""
        with open(reader, "rb", buffering=0) as output:
            while chunk := output.read(BLOCK):
                packed += chunk
                # Eight blocks wait, two run, and one is being read; less than one is in the pipe.
                self.assertLessEqual(self.input.tell() - len(packed), 12 * BLOCK)
        program.expect_exit(0)
        self.assertTrue(gzip.decompress(packed) == data)

    def test_a_write_error_at_any_point_is_reported(self) -> None:
        data = random.Random(3).randbytes(3 * BLOCK)
        for room in (0, BLOCK, len(self.compress(data)) - 1):
            with self.subTest(room), (self.folder / "output").open("wb") as output:
                program = self.start(data, "env", "--ignore-signal=XFSZ", "prlimit", f"--fsize={room}",
                                     example("pgzip"), stdout=output)
                program.expect_exit(1)
                self.assertEqual(program.stderr.text(), "pgzip: cannot write: File too large\n")

    def test_a_read_error_leaves_no_valid_file(self) -> None:
        folder = os.open(self.folder, os.O_RDONLY)
        self.addCleanup(os.close, folder)
        program = self.spawn(example("pgzip"), stdin=folder).expect_exit(1)
        self.assertIn("Is a directory", program.stderr.text())
        program.stdout.thread.join(WATCHDOG_S)
        self.assertRaises(EOFError, gzip.decompress, program.stdout.data)

    def test_bad_arguments_write_nothing(self) -> None:
        cases = {"-p0": "-p must be", "-px": "-p must be", "-d": "usage", "file": "usage"}
        for argument, message in cases.items():
            program = self.run_example(2, "pgzip", argument)
            self.assertIn(message, program.stderr.text())
            self.assertEqual(program.stdout.text(), "")
