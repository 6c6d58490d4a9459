"""A TCP relay on loopback that a test or a benchmark can make misbehave like a network."""

import contextlib
import random
import select
import socket
import threading
import time

from support.processes import PATIENCE


class Relay:
    """Forwards connections to `target`. Like a NAT, it forgets one that is `idle` seconds quiet.

    With a `rate` it passes so many bytes a second.
    """

    def __init__(self, target, idle=None, rate=None):
        host, port = target.rsplit(":", 1)
        self.target, self.idle, self.rate = (host, int(port)), idle, rate
        self.connections = 0
        self.flowing = threading.Event()
        """Clear it to partition the two sides: connections stay up, and nothing passes."""
        self.flowing.set()
        self._sockets, self._last, self._traffic = set(), 0.0, threading.Condition()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._forward, args=(near,), daemon=True).start()

    def _forward(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self.target) as far:
            self._sockets.add(near)
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while ready := select.select([near, far], [], [], self.idle)[0]:
                self.flowing.wait()
                ready = random.sample(ready, 1)  # Or one direction could starve the other.
                if not (data := ready[0].recv(2**13 if self.rate else 2**16)):
                    break
                (far if ready[0] is near else near).sendall(data)
                if self.rate:
                    time.sleep(len(data) / self.rate)
                with self._traffic:
                    self._last = time.monotonic()
                    self._traffic.notify_all()
        self._sockets.discard(near)

    def wait_for_traffic(self, seconds):
        """Wait for bytes that pass at least `seconds` from now."""
        then = time.monotonic() + seconds
        with self._traffic:
            assert self._traffic.wait_for(lambda: self._last >= then, PATIENCE)

    def cut(self):
        for near in list(self._sockets):
            with contextlib.suppress(OSError):
                near.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.flowing.set()
        self.cut()
