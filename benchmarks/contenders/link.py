"""A relay on loopback that gives each connection a long, narrow link of its own."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Iterator

PACKET = 2**14
QUEUED_PACKETS = 64
"""1 MiB: enough to keep the link full, and then the sender has to wait as on a real one."""


@contextlib.contextmanager
def link(target: str, round_trip: float, bits_per_second: float) -> Iterator[str]:
    """Yields the address to dial in place of `target`. The rate holds in each direction."""
    host, port = target.rsplit(":", 1)

    def carry(source: socket.socket, sink: socket.socket) -> None:
        under_way: queue.Queue[tuple[float, bytes]] = queue.Queue(QUEUED_PACKETS)
        threading.Thread(target=_deliver, args=(under_way, sink), daemon=True).start()
        sent = 0.0
        with contextlib.suppress(OSError):
            while packet := source.recv(PACKET):
                sent = max(sent, time.monotonic()) + 8 * len(packet) / bits_per_second
                under_way.put((sent + round_trip / 2, packet))
        under_way.put((sent, b""))

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                near = sockets.enter_context(listener.accept()[0])
                far = sockets.enter_context(socket.create_connection((host, int(port))))
                for source, sink in (near, far), (far, near):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=carry, args=(source, sink), daemon=True).start()

    with contextlib.ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        sockets.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def _deliver(under_way: queue.Queue[tuple[float, bytes]], sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            due, packet = under_way.get()
            time.sleep(max(0.0, due - time.monotonic()))
            if not packet:
                return sink.shutdown(socket.SHUT_WR)
            sink.sendall(packet)
