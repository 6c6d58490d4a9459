"""Identity: what a real master with credentials lets each certificate do."""

import contextlib
import json
import shutil
import signal
from dataclasses import replace

import grpc
import pytest
from grpc import StatusCode
from support.credentials import authority, saved
from support.processes import free_address
from support.puppets import Puppet

from byzmd._proto import byzmd_pb2 as pb
from byzmd._proto.byzmd_pb2_grpc import OperatorStub
from byzmd.common.credentials.certificates import issue
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.errors import RunError
from byzmd.deploy.operator import Operator


@pytest.fixture
def cluster(tmp_path):
    return Cluster.create(tmp_path / "cluster", free_address())


@pytest.fixture
def dial():
    with contextlib.ExitStack() as stack:
        yield lambda invite: stack.enter_context(
            grpc.secure_channel(invite.address, invite.channel_credentials())
        )


def workers(cluster):
    return {one["name"]: one for one in Operator(cluster.address, cluster).status()["workers"]}


def test_a_certificate_has_one_name_one_seat_and_only_its_own_rights(cluster, spawn, dial):
    master = spawn("master --workers 5")
    master.wait_for(r"listening on .* \(TLS\)")
    north, second = cluster.invite(["north"]) + cluster.invite(["north"])
    seated = Puppet(dial(north), "south").ready()
    assert list(workers(cluster)) == ["north"]

    unlisted = replace(north, bearer=issue(cluster.pair("ca"), "north"))
    for invite, code, cause in [
        (north, StatusCode.ALREADY_EXISTS, "another process is connected as north"),
        (second, StatusCode.ALREADY_EXISTS, "another process is connected as north"),
        (unlisted, StatusCode.PERMISSION_DENIED, "did not invite it"),
        (cluster.operator(), StatusCode.PERMISSION_DENIED, "no worker's invite"),
    ]:
        ending = Puppet(dial(invite), "west", instance=2).ending()
        assert ending[0] == code and cause in ending[1]

    stranger = replace(north, bearer=issue(authority("Other"), "north"))
    assert Puppet(dial(stranger), "north").ending()[0] == StatusCode.UNAVAILABLE
    nobody = grpc.ssl_channel_credentials(cluster.ca.encode())
    with grpc.secure_channel(cluster.address, nobody) as channel:
        assert Puppet(channel, "west").ending()[0] == StatusCode.UNAVAILABLE
    assert "upgrade the master" in Puppet(dial(north), "north", protocol=99).ending()[1]

    posing = replace(north, bearer=issue(cluster.pair("ca"), "byzmd operator"))
    for stub in OperatorStub(dial(north)), OperatorStub(dial(posing)):
        with pytest.raises(grpc.RpcError, match="a worker's are not enough"):
            stub.Operate(pb.Instruction(dismiss=["north"]))
    assert list(workers(cluster)) == ["north"]

    (cluster.folder / "cluster.json").rename(away := cluster.folder / "away")
    (cluster.folder / "cluster.json").write_text("{")
    assert Puppet(dial(unlisted), "north").ending()[0] == StatusCode.PERMISSION_DENIED
    master.wait_for("going on with the invites as they were")
    away.replace(cluster.folder / "cluster.json")
    cluster.revoke(["north"])
    assert seated.ending() == (StatusCode.PERMISSION_DENIED, "the invite of north has been revoked")


def test_an_invite_that_expires_during_a_run_is_dropped(cluster, spawn, dial):
    spawn("master --workers 2").wait_for("listening")
    brief = Puppet(dial(cluster.invite(["north"], days=3 / 86_400)[0]), "north").ready()
    assert "the invite of north expired on" in brief.ending()[1]


def test_a_revoked_worker_that_hangs_up_at_once_still_loses_its_seat(cluster, spawn, dial):
    master = spawn("master --workers 1")
    master.wait_for("listening")
    puppet = Puppet(dial(cluster.invite(["north"])[0]), "north").ready()
    puppet.round()
    cluster.revoke(["north"])
    puppet.hang_up()
    master.wait_for("north lost its")
    assert not workers(cluster)


@pytest.mark.slow
def test_evidence_follows_an_identity_and_revoking_frees_its_seat(cluster, spawn, tmp_path):
    for invite in cluster.invite(["a", "b", "c", "liar"]):
        saved(invite, tmp_path)
    master = spawn("master --workers 4 --rounds 100000 --pace 0.01 --out run --json-logs")
    crew = {name: spawn(f"worker --invite {name}.invite") for name in "abc"}
    liar = spawn("worker --invite liar.invite --attack gaussian:10 --attack-from 20")
    caught = int(master.wait_for(r"round (\d+): liar is excluded")[1])
    assert 20 <= caught < 70

    liar.kill()
    master.wait_for("liar lost its connection")
    saved(cluster.invite(["liar"])[0], tmp_path)
    spawn("worker --invite liar.invite").wait_for(f"excluded since round {caught}:")

    crew["c"].kill()
    master.wait_for("c lost its connection")
    spawn("revoke c liar").wait()
    master.wait_for("liar lost its invite")
    assert list(workers(cluster)) == ["a", "b"]
    assert "has been revoked" in spawn("worker --invite c.invite").wait(1).log


def test_a_checkpoint_gives_no_seat_back_to_a_worker_revoked_since(cluster, spawn, tmp_path):
    for invite in cluster.invite(["a", "b", "c"]):
        saved(invite, tmp_path)
    master = spawn("master --workers 3 --rounds 100000 --pace 0.01 --out run")
    for name in "abc":
        spawn(f"worker --invite {name}.invite")
    master.wait_for("round 1/")
    master.signal(signal.SIGTERM)
    master.wait(1)
    cluster.revoke(["c"])
    spawn("master --resume --out run").wait_for("c lost its invite")
    assert list(workers(cluster)) == ["a", "b"]


def test_an_organisations_own_intermediate_ca_serves(spawn, tmp_path):
    ca = authority("Research", parent=authority("Root", use_rsa=True), use_rsa=True)
    (tmp_path / "chain.pem").write_text(ca.chain_text)
    (tmp_path / "key.pem").write_text(ca.key_text)
    address = free_address().replace("127.0.0.1", "localhost")
    spawn(f"init --address {address} --cluster own --ca-cert chain.pem --ca-key key.pem").wait()
    spawn("invite north --cluster own").wait()
    (tmp_path / "own/ca.key").unlink()  # Only inviting needs it.
    master = spawn("master --cluster own --workers 1 --rounds 5 --json")
    spawn("worker --invite north.invite").wait()
    assert master.result()["rounds"] == 5
    stored = spawn("status --json", next(tmp_path.glob("runs/*"))).wait()
    assert json.loads(stored.stdout)["round"] == 5


def test_a_workers_files_do_not_make_an_operator(cluster, spawn, tmp_path):
    spawn("master --workers 2").wait_for("listening")
    north = cluster.invite(["north"])[0].bearer
    copy = Cluster(shutil.copytree(cluster.folder, tmp_path / "copy"))
    (copy.folder / "operator.crt").write_text(north.chain_text)
    (copy.folder / "operator.key").write_text(north.key_text)
    assert "not enough" in spawn("inject --attack gaussian:10 --cluster copy").wait(1).log
    with pytest.raises(RunError, match="uses TLS, and a certificate is missing"):
        Operator(cluster.address, None).status()
    assert not workers(cluster)
