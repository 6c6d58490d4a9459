"""Compose's desk over real gRPC, with Docker's names for the callers made up."""

import sys
from pathlib import Path

import grpc
import pytest
from support.processes import Process, free_address

from byzmd.common.credentials.cluster import Cluster
from byzmd.common.credentials.invite import Invite
from byzmd.common.errors import RunError
from byzmd.deploy.compose.worker_main import collect
from byzmd.worker.launch import Orders

ROWS = 5 * 2**20
"""More than gRPC takes in one message."""
MASTER = f"""
import socket, sys, threading
from pathlib import Path
from byzmd.common.credentials.cluster import Cluster
from byzmd.deploy.compose import enrolment
from byzmd.worker.launch import Orders

def write_orders(names, shards, file):
    file.write(bytes(range(256)) * {ROWS // 256})
    return Orders("", names, [0])

host, then = sys.argv[1:]
socket.gethostbyaddr = lambda ip: (host, [], [ip])
enrolment.QUIET, enrolment.write_orders = 0, write_orders
cluster = Cluster(Path("cluster"))
desk = enrolment.Desk(cluster, "study", cluster.address)
print("open", file=sys.stderr)
assert desk.count(1) == 1
if then == "serve":
    desk.hand_out([None], lambda name: print("lost", name, file=sys.stderr))
    threading.Event().wait()
"""


@pytest.fixture
def desk(tmp_path):
    """Starts a master's process, and returns it with a channel to its desk."""
    cluster, started = Cluster.create(tmp_path / "cluster", free_address()), []

    def start(host="study-worker-1.study_default", then="serve"):
        started.append(master := Process([sys.executable, "-c", MASTER, host, then], tmp_path))
        master.wait_for("open")
        trusted = grpc.ssl_channel_credentials(cluster.ca.encode())
        direct = [("grpc.enable_http_proxy", 0)]
        return master, grpc.secure_channel(cluster.address, trusted, direct)

    yield start
    for master in started:
        master.kill()


def test_a_container_gets_its_one_invite_and_its_rows_and_each_side_sees_the_other_end(desk):
    master, channel = desk()
    orders, rows, line = collect(channel)
    assert Invite.parse(Orders.parse(orders).invite, Path()).name == "worker-1"
    assert rows == bytes(range(256)) * (ROWS // 256)
    line.cancel()
    master.wait_for("lost worker-1")

    again, _, line = collect(channel)
    assert again == orders and line.is_active()
    master.kill()
    with pytest.raises(grpc.RpcError):
        next(line)


def test_a_container_of_another_project_is_refused(desk):
    _, channel = desk("other-worker-1.study_default")
    with pytest.raises(RunError, match=r"127\.0\.0\.1 is no worker's container of study"):
        collect(channel)


def test_a_master_ends_while_containers_wait_and_only_a_later_one_complains(desk):
    master, channel = desk(then="end")
    assert collect(channel) is None
    assert master.wait().log == "open\n"
    with pytest.raises(RunError, match="gave no invite"):
        collect(channel)
