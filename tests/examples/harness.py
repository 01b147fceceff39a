"""Starts the example programs and watches their output. RINGPOOL_EXAMPLES names the folder they are in."""

import contextlib
import os
import re
import resource
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path
from typing import IO, Any, Callable, ContextManager, Iterator, TypeVar

WATCHDOG_S = 60  # only a hang takes this long, even on a loaded machine
SANITIZER_STATUS = 66  # by default ASan exits with 1, which the examples use too

T = TypeVar("T")


def environment() -> dict[str, str]:
    """Ours without its proxies, so that every request goes straight to the test's own server."""
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env.pop("REDISCLI_AUTH", None)  # the password of somebody's real broker
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        env[name] = f"{env.get(name, '')}:exitcode={SANITIZER_STATUS}"
    return env


def wait_until(what: Callable[[], str], condition: Callable[[], T]) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + WATCHDOG_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what()}")
        time.sleep(0.005)
    return value


class Output:
    """Collects a stream on a thread, so that the program never blocks on it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.data = b""
        self.thread = threading.Thread(target=self.collect, args=(stream,), daemon=True)
        self.thread.start()

    def collect(self, stream: IO[bytes]) -> None:
        with stream, contextlib.suppress(OSError):  # a terminal ends with EIO
            while chunk := os.read(stream.fileno(), 65536):
                self.data += chunk

    def expect(self, pattern: str) -> re.Match[str]:
        return wait_until(lambda: f"{pattern!r} in {self.data[-2000:]!r}",
                          lambda: re.search(pattern, self.data.decode(errors="replace")))

    def text(self) -> str:
        """Everything, once the program has ended."""
        self.thread.join(WATCHDOG_S)
        return self.data.decode()


class Program:
    def __init__(self, command: list[str], **options: Any) -> None:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(command, env=environment(), **{**pipes, **options})
        if self.process.stdout:
            self.stdout = Output(self.process.stdout)
        self.stderr = Output(self.process.stderr) if self.process.stderr else None

    def send(self, data: bytes) -> None:
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def end_input(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()

    def expect_exit(self, status: int) -> "Program":
        if self.process.wait(WATCHDOG_S) != status:
            errors = self.stderr.text() if self.stderr else ""
            raise AssertionError(f"exit status {self.process.returncode}, not {status}\n{errors}")
        return self

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.end_input()


@contextlib.contextmanager
def without_spare_descriptors(program: Program) -> Iterator[None]:
    """The program keeps the descriptors that it has, and can open no more."""
    pid = program.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, before[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


def example(name: str) -> str:
    return str(Path(os.environ["RINGPOOL_EXAMPLES"]).resolve() / name)


class ExampleTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.keep(tempfile.TemporaryDirectory()))

    def keep(self, manager: ContextManager[T]) -> T:
        """Holds the resource until the test ends."""
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        return stack.enter_context(manager)

    def spawn(self, *command: object, **options: Any) -> Program:
        return self.keep(contextlib.closing(Program([str(word) for word in command], **options)))

    def run_example(self, status: int, name: str, *args: object, stdin: bytes = b"") -> Program:
        source = self.folder / "stdin"
        source.write_bytes(stdin)
        with source.open("rb") as stream:
            return self.spawn(example(name), *args, stdin=stream, cwd=self.folder).expect_exit(status)

    def reserve_port(self) -> int:
        """A loopback port that stays this test's. It refuses connections unless an example listens on it."""
        holder = self.keep(socket.socket())
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return holder.getsockname()[1]
