"""Real byzmd processes for tests. The `spawn` fixture starts them, and ends what is left."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading

import psutil

from byzmd.cli import make_app

PATIENCE = 120
"""Seconds after which a test stops waiting for an event, and fails."""


class Process:
    """A command whose standard error can be waited on, line by line."""

    def __init__(self, command, cwd, env=None):
        self.popen = subprocess.Popen(
            [str(part) for part in command],
            cwd=cwd,
            env=os.environ | {"OMP_NUM_THREADS": "1"} | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.pid = self.popen.pid
        self.lines, self.stdout = [], ""
        self._open, self._news = True, threading.Condition()
        self._readers = [
            threading.Thread(target=read, daemon=True) for read in (self._read_log, self._read_out)
        ]
        for reader in self._readers:
            reader.start()

    def _read_log(self):
        with self.popen.stderr as stream:
            for line in stream:
                with self._news:
                    self.lines.append(line)
                    self._news.notify_all()
        with self._news:
            self._open = False
            self._news.notify_all()

    def _read_out(self):
        with self.popen.stdout as stream:
            self.stdout = stream.read()

    @property
    def log(self):
        return "".join(self.lines)

    def wait_for(self, pattern, count=1):
        """The match of the `count`-th line of the log that `pattern` is found in."""

        def matches():
            return [match for line in self.lines if (match := re.search(pattern, line))]

        with self._news:
            self._news.wait_for(lambda: len(matches()) >= count or not self._open, PATIENCE)
        assert len(matches()) >= count, f"no {pattern!r} in:\n{self.log}"
        return matches()[count - 1]

    @property
    def address(self):
        """Where this master listens."""
        return self.wait_for(r"listening on ([^\s\"]+)")[1]

    def wait(self, status=0):
        """Wait for the end, and check the exit status unless `status` is None."""
        try:
            self.popen.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running:\n{self.log}") from None
        for reader in self._readers:
            reader.join(PATIENCE)
        assert status in (None, self.popen.returncode), f"exit {self.popen.returncode}:\n{self.log}"
        return self

    def result(self):
        """What a command with --json prints when it ends well."""
        return json.loads(self.wait().stdout)

    def children(self):
        return psutil.Process(self.pid).children(recursive=True)

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        self.popen.kill()
        self.popen.wait()


BYZMD = (sys.executable, "-m", "byzmd")


@contextlib.contextmanager
def workplace(env=None):
    """A temporary folder, and a function that starts byzmd commands there, killed on leaving."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def start(line):
            process = Process([*BYZMD, *line.split()], folder, env)
            stack.callback(process.kill)
            return process

        yield folder, start


def free_address():
    """For a master that must come back on the same port; otherwise listen on port 0."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def command(*words):
    """Run a byzmd command in this process, where it raises its errors."""
    make_app(words[:1])([str(word) for word in words], standalone_mode=False)
