"""A worker process of `byzmd run`. It loads no command-line or table library, to start fast.

Its orders come on standard input. Its one argument, for a table, is the descriptor of the rows.
"""

import gc
import mmap
import os
import signal
import sys

from byzmd.common import ByzmdError
from byzmd.worker.launch import Orders, follow


def main(descriptor: str | None = None) -> None:
    if not (line := sys.stdin.buffer.readline()):
        return
    gc.freeze()  # The libraries hold no garbage, and searching them makes the exit slow.
    rows = mmap.mmap(int(descriptor), 0, access=mmap.ACCESS_READ) if descriptor else b""
    try:
        follow(Orders.parse(line), memoryview(rows), _end_with_launcher)
    except ByzmdError as error:  # The master knows the cause already, and logs it.
        sys.exit(error.exit_status)


def _end_with_launcher() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)  # The group includes any subprocesses of a user's problem.


if __name__ == "__main__":
    main(*sys.argv[1:])
