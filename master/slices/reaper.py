"""`python reaper.py PID...` kills those processes once its input closes.

When the master is killed, the Ray that it started ends too, but for two agents. They stay to tell
Ray's dead head that their node has died.
"""

import contextlib
import sys

import psutil


def main(*ids: str) -> None:
    # Found now, while the ids are theirs: psutil kills no later process that has the same id.
    processes = [one for one in psutil.process_iter() if str(one.pid) in ids]
    sys.stdin.read()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
