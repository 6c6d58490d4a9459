import contextlib

import grpc
import pytest


@pytest.fixture
def master(spawn):
    """Starts a master, and returns its process and a channel to it."""
    with contextlib.ExitStack() as stack:

        def start(flags):
            process = spawn(
                f"master --listen 127.0.0.1:0 --geometry euclidean --out run --json {flags}"
            )
            return process, stack.enter_context(grpc.insecure_channel(process.address))

        yield start
