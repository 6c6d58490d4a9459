"""Reaching a real master by each route, and the cause that each failure names."""

import asyncio
import socket
from dataclasses import replace
from datetime import datetime, timedelta
from urllib.parse import unquote

import grpc
import pytest
from support.credentials import saved
from support.processes import BYZMD, Process, command, free_address
from support.proxy import proxy
from support.relay import Relay

from byzmd.common.credentials.certificates import CA_DAYS
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.credentials.invite import Invite
from byzmd.common.errors import ByzmdError, InputError
from byzmd.common.problems import Source
from byzmd.deploy.operator import Operator
from byzmd.master.transport.tls import TlsDoor, choose_door
from byzmd.worker.link.connection import (
    EXEMPTION_VARIABLES,
    PROXY_VARIABLES,
    Link,
    check_proxy,
    proxy_for,
)
from byzmd.worker.runner import make_worker


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    for name in (*PROXY_VARIABLES, *EXEMPTION_VARIABLES):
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
        url, far = f"http://ann:s3cret@{through}", "master.invalid:1"  # Only the proxy knows it.
        crew = [
            spawn("worker --invite forwarded.invite"),
            spawn(f"worker --invite flag.invite --proxy {url}"),
            spawn(f"worker {far} --invite variable.invite", env={"HTTPS_PROXY": url[7:]}),
            spawn(f"worker {listen} --invite inside.invite", env={"https_proxy": url}),
        ]
        assert master.result()["workers"] == 4
        assert all("has finished after 20 rounds" in one.wait().log for one in crew)
        assert sorted(asked) == [outside.address, far]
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


def test_a_master_that_finds_an_invite_expired_is_named_and_says_so(spawn, tmp_path, monkeypatch):
    monkeypatch.setattr(Invite, "check_dates", lambda _: None)  # This machine's clock is behind.
    cluster = Cluster.create(tmp_path / "cluster", free_address())
    old, _ = cluster.invite(["north", "south"], -0.5)
    cluster.invite(["south"])
    master = spawn("master")
    master.wait_for("north cannot connect: its invite expired on .* Check this machine's clock")
    assert "is the master's clock right?" in complaint(cluster.address, old)
    assert "south" not in master.log


def test_a_master_whose_clock_is_past_its_own_certificate_says_so(tmp_path, monkeypatch, caplog):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(CA_DAYS + 1)

    async def review_twice():
        door.review(), door.review()

    door = TlsDoor("127.0.0.1:0", Cluster.create(tmp_path / "cluster", "127.0.0.1:1"))
    monkeypatch.setattr("byzmd.common.credentials.certificates.datetime", Later)
    asyncio.run(review_twice())
    assert caplog.text.count("nobody can connect: the master's certificate expired on") == 1


@pytest.mark.parametrize(
    "host", ["[0:0:0:0:0:0:0:1]", "[2001:DB8:0::00A]", "[::ffff:102:304]", "Master.Invalid.", "a_b"]
)
def test_every_spelling_of_a_host_makes_credentials_that_work(host, tmp_path):
    cluster = Cluster.create(tmp_path / "cluster", f"{host}:1")
    credentials = TlsDoor("127.0.0.1:0", cluster).credentials

    async def dial():
        server = grpc.aio.server()
        address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
        await server.start()
        # The first release wrote the address into an invite as it was typed.
        invite = replace(cluster.invite(["north"])[0], address=f"{host.lower()}:1")
        try:
            async with Link(address, invite).channel() as channel:
                await channel.unary_unary("/no/Method")(b"")
        finally:
            await server.stop(0)

    with pytest.raises(grpc.aio.AioRpcError, match="UNIMPLEMENTED"):
        asyncio.run(dial())


@pytest.mark.parametrize("host", ["[0:0::0]", "[1.2.3.4]", "[:::]", "127.1", "10.0.0.01", "a..b"])
def test_a_host_that_workers_could_not_verify_is_refused(host, tmp_path):
    with pytest.raises(InputError):
        Cluster.create(tmp_path / "cluster", f"{host}:1")


def test_a_server_of_another_kind_is_named(invite, spawn):
    plain = spawn("master --listen 127.0.0.1:0").address
    assert "does not speak TLS" in complaint(plain, invite)
    with proxy() as (web_server, _):
        assert "no byzmd master" in complaint(web_server, None)


def test_plain_text_off_loopback_needs_insecure_on_both_sides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "byzmd.worker.runner.run_workers", lambda workers, **_: started.extend(workers)
    )
    started = []
    with pytest.raises(InputError, match=r"not loopback.*--insecure"):
        choose_door("0.0.0.0:1", None, insecure=False)
    with pytest.raises(InputError, match=r"not loopback.*--insecure"):
        command("worker", "master.invalid:1")
    assert choose_door("0.0.0.0:1", None, insecure=True).credentials is None
    command("worker", "master.invalid:1", "--insecure")
    assert [worker._link.invite for worker in started] == [None]


@pytest.mark.parametrize("url", ["socks5://host:1", "https://host:1", "host", "http://host:x"])
def test_a_proxy_that_grpc_would_ignore_is_refused(url, monkeypatch):
    with pytest.raises(InputError, match="--proxy is written"):
        check_proxy(url)
    monkeypatch.setenv("https_proxy", url)
    with pytest.raises(InputError, match=r"\$https_proxy is written"):
        proxy_for("master.invalid:1")


@pytest.mark.parametrize(
    ("exempt", "address", "is_direct"),
    [
        ("", "master.invalid:1", False),
        ("", "LocalHost:1", True),
        ("", "[0::1]:1", True),
        ("*", "master.invalid:1", True),
        ("a, .Site.invalid", "master.site.invalid:1", True),
        ("*.site.invalid", "master.site.invalid:1", True),
        ("site.invalid", "offsite.invalid:1", False),
        ("site.invalid:1", "site.invalid:1", True),
        ("site.invalid:2", "site.invalid:1", False),
        ("192.0.2.0/24", "192.0.2.7:1", True),
        ("192.0.2.0/30", "192.0.2.7:1", False),
        ("2001:db8::1", "[2001:db8:0::1]:1", True),
    ],
)
def test_no_proxy_is_read_in_capitals_too(exempt, address, is_direct, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid/")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert proxy_for(address) == (None if is_direct else "http://proxy.invalid:80")


@pytest.mark.parametrize("password", ["p%40ss%2F", "p@ss"])
def test_the_operator_takes_the_proxy_with_any_password_but_not_to_loopback(
    cluster, password, monkeypatch
):
    with proxy(cluster.address, f"ann:{unquote(password)}") as (through, asked):
        monkeypatch.setenv("https_proxy", f"http://ann:{password}@{through}")
        for address in cluster.address, "master.invalid:1":
            assert Operator(address, cluster).status()["round"] == 0
    assert asked == ["master.invalid:1"]
