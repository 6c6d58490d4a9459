"""Reaching a real master by each route, and the cause that each failure names."""

import asyncio
import socket
from dataclasses import replace

import pytest
from support.credentials import saved
from support.processes import BYZMD, Process, free_address
from support.proxy import proxy
from support.relay import Relay

from byzmd.cli.master import _door
from byzmd.cli.worker import worker as worker_command
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.errors import ByzmdError, InputError
from byzmd.common.problems import Source
from byzmd.worker.connection import PROXY_VARIABLES, Link, check_proxy
from byzmd.worker.runner import make_worker


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    for name in (*PROXY_VARIABLES, "no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its master waits for more workers than will come."""
    folder = tmp_path_factory.mktemp("link")
    cluster = Cluster.create(folder / "cluster", free_address())
    master = Process([*BYZMD, "master"], folder)
    master.wait_for("listening")
    yield cluster
    master.kill()


@pytest.fixture
def invite(cluster):
    return cluster.invite(["north"])[0]


def complaint(address, invite, proxy=None):
    link = Link(address, invite, proxy and check_proxy(proxy), wait=0)
    with pytest.raises(ByzmdError) as error:
        asyncio.run(asyncio.wait_for(make_worker("north", link, Source()).run(), 60))
    return str(error.value)


def test_a_forwarded_port_and_a_proxy_both_lead_to_the_master(spawn, tmp_path):
    listen = free_address()
    with Relay(listen) as outside, proxy(outside.address, "ann:s3cret") as (through, asked):
        cluster = Cluster.create(tmp_path / "cluster", outside.address)
        for invite in cluster.invite(["forwarded", "flag", "variable", "inside"]):
            saved(invite, tmp_path)
        master = spawn(f"master --listen {listen} --workers 4 --rounds 20 --json")
        master.wait_for("listening")
        url = f"http://ann:s3cret@{through}"
        crew = [
            spawn("worker --invite forwarded.invite"),
            spawn(f"worker --invite flag.invite --proxy {url}"),
            spawn("worker --invite variable.invite", env={"https_proxy": url}),
            spawn(f"worker {listen} --invite inside.invite"),
        ]
        assert master.result()["workers"] == 4
        assert all("has finished after 20 rounds" in one.wait().log for one in crew)
        assert asked == [outside.address] * 2
        assert outside.connections == 3


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"refusal": 403}, "refused {master} (HTTP 403): have it allow CONNECT"),
        ({"login": "ann:right"}, "refused {master} (HTTP 407): it wants a user and a password"),
        ({"refusal": 502, "login": "ann:wrong"}, "cannot reach the master (HTTP 502)"),
    ],
)
def test_a_refusing_proxy_is_named_without_its_password(invite, how, cause):
    with proxy(**how) as (through, _):
        login = "ann:wrong@" * ("login" in how)
        said = complaint(invite.address, invite, login + through)
    assert f"the proxy {through} {cause.format(master=invite.address)}" in said
    assert "wrong" not in said


def test_a_port_with_nothing_behind_it_is_named(invite):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "connection refused" in complaint(nowhere, invite)
        assert f"the proxy {nowhere} does not answer" in complaint(invite.address, invite, nowhere)
        with Relay(nowhere) as forwarded:
            assert "a forwarded port with no master" in complaint(forwarded.address, invite)


def test_each_wrong_certificate_is_named(cluster, invite, tmp_path):
    foreign = Cluster.create(tmp_path / "other", cluster.address).invite(["north"])[0]
    assert "from a foreign CA" in complaint(cluster.address, foreign)
    assert "a certificate is missing" in complaint(cluster.address, None)
    assert "north expired on" in complaint(cluster.address, cluster.invite(["north"], -0.5)[0])
    elsewhere = replace(invite, address="127.0.0.2:1")
    assert "certificate is for another address" in complaint(cluster.address, elsewhere)


def test_a_server_of_another_kind_is_named(invite, spawn):
    plain = spawn("master --listen 127.0.0.1:0").address
    assert "does not speak TLS" in complaint(plain, invite)
    with proxy() as (web_server, _):
        assert "no byzmd master" in complaint(web_server, None)


def test_plain_text_off_loopback_needs_insecure_on_both_sides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("byzmd.worker.runner.run_workers", (started := []).extend)
    with pytest.raises(InputError, match=r"not loopback.*--insecure"):
        _door("0.0.0.0:1", None, insecure=False)
    with pytest.raises(InputError, match=r"not loopback.*--insecure"):
        worker_command("master.invalid:1")
    assert _door("0.0.0.0:1", None, insecure=True).access.credentials is None
    worker_command("master.invalid:1", insecure=True)
    assert [worker.link.invite for worker in started] == [None]


@pytest.mark.parametrize("url", ["socks5://host:1", "https://host:1", "host", "http://host:x"])
def test_a_proxy_that_grpc_would_ignore_is_refused(url):
    with pytest.raises(InputError, match="--proxy is written"):
        check_proxy(url)
