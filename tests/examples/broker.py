"""A Redis server of the test's own on loopback, and enough of a client to fill and inspect it."""

import shutil
import socket
from typing import Any, BinaryIO

from harness import WATCHDOG_S, ExampleTest

# Debian's redis-server package would start a system service. It holds only a link to this program of
# redis-tools, which is the server when it is called by that name.
SERVER = shutil.which("redis-server") or shutil.which("valkey-server") or shutil.which("redis-check-rdb")


def read_reply(stream: BinaryIO) -> Any:
    line = stream.readline()
    kind, rest = line[:1], line[1:-2]
    if kind == b":":
        return int(rest)
    if kind == b"+":
        return rest.decode()
    if kind == b"$":
        return None if rest == b"-1" else stream.read(int(rest) + 2)[:-2].decode("latin-1")
    if kind == b"*":
        return [read_reply(stream) for _ in range(int(rest))]
    raise AssertionError(f"the broker said {line!r}")


class Broker:
    def __init__(self, test: ExampleTest) -> None:
        test.assertTrue(SERVER, "the test needs redis-server, or the package redis-tools")
        self.test = test
        self.port = test.reserve_port()

    def start(self) -> None:
        """Starts with whatever an earlier server of this test had been told."""
        self.server = self.test.spawn("redis-server", "--bind", "127.0.0.1", "--port", self.port,
                                      "--dir", self.test.folder, "--save", "", "--appendonly", "yes",
                                      "--appendfsync", "no", executable=SERVER)
        self.server.stdout.expect("Ready to accept connections")
        connection = self.test.keep(socket.create_connection(("127.0.0.1", self.port), WATCHDOG_S))
        self.connection, self.replies = connection, self.test.keep(connection.makefile("rb"))

    def kill(self) -> None:
        self.server.close()

    def __call__(self, *command: object) -> Any:
        words = [str(word).encode("latin-1") for word in command]
        framed = b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
        self.connection.sendall(b"*%d\r\n%b" % (len(words), framed))
        return read_reply(self.replies)
