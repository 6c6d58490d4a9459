"""The cluster folder and its invites, through the commands that make them."""

import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from support.credentials import authority
from support.folders import contents
from support.processes import command

from byzmd.common.credentials.certificates import Pair, fingerprint, new_ca
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.credentials.invite import Invite
from byzmd.common.errors import InputError, RunError


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("init", "--address", "127.0.0.1:1")
    return Cluster(Path("cluster"))


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_only_the_owner_can_read_credentials(cluster):
    Path("north.invite").touch(0o644)
    command("invite", "north")
    assert mode(cluster.folder) == 0o700
    assert {mode(path) for path in [*cluster.folder.iterdir(), Path("north.invite")]} == {0o600}


def test_an_invite_holds_its_own_key_and_no_other(cluster):
    command("invite", "north", "south", "--out=post")
    north, south = (Invite.read(Path(f"post/{name}.invite")) for name in ("north", "south"))
    assert (north.name, north.address, north.ca) == ("north", "127.0.0.1:1", cluster.ca)
    assert north.text().count("BEGIN PRIVATE KEY") == 1
    others = [south.bearer, *map(cluster.pair, ("ca", "master", "operator"))]
    assert north.bearer.key_text not in [pair.key_text for pair in others]


def test_a_second_init_loses_nothing(cluster):
    before = contents(cluster.folder)
    with pytest.raises(InputError, match="already exists"):
        command("init", "--address", "127.0.0.1:2")
    assert contents(cluster.folder) == before


@pytest.mark.parametrize("address", ["0.0.0.0:50051", "[::]:1", "host", "host:0", "https://a:1"])
def test_init_refuses_an_address_that_nobody_can_dial(tmp_path, address):
    with pytest.raises(InputError, match=r"cannot dial|not an address"):
        command("init", "--address", address, "--cluster", tmp_path / "cluster")
    assert not (tmp_path / "cluster").exists()


@pytest.mark.parametrize("name", ["../up", "", "a b", "-x", "é", "x" * 65])
def test_a_bad_name_invites_nobody(cluster, name):
    with pytest.raises(InputError, match="no worker's name"):
        command("invite", "--", "good", name)
    assert not cluster.register().invited
    assert not list(Path().glob("*.invite"))


def test_a_folder_that_cannot_be_written_is_named(cluster):
    Path("post").touch()
    with pytest.raises(RunError, match="cannot write post"):
        command("invite", "north", "--out=post")


def test_revoking_withdraws_every_invite_of_a_name_but_not_a_later_one(cluster):
    first, second, other = (cluster.invite([name])[0] for name in ("north", "north", "south"))
    with pytest.raises(InputError, match="did you mean 'north'"):
        cluster.revoke(["south", "nroth"])
    cluster.revoke(["north"])
    later = cluster.invite(["north"])[0]

    def marks(*invites):
        return {fingerprint(invite.bearer.certificate) for invite in invites}

    assert cluster.register().revoked.keys() == marks(first, second)
    assert cluster.register().invited.keys() == marks(other, later)


def test_edits_at_the_same_time_lose_none(cluster):
    names = [f"w{number}" for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: Cluster(cluster.folder).invite([name]), names))
    assert sorted(cluster.register().invited.values()) == sorted(names)


@pytest.mark.parametrize(
    "mailed",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"\n\n{text.rstrip()}".encode(),
    ],
)
def test_an_invite_survives_the_post(cluster, mailed):
    invite = cluster.invite(["north"])[0]
    Path("copy").write_bytes(mailed(invite.text()))
    assert Invite.read(Path("copy")).text() == invite.text()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda one: "", "has no address"),
        (lambda one: one.text()[:700], "no invite, or a damaged one"),
        (lambda one: "age,label\n1,2\n", "no invite"),
        (lambda one: "#" * 2**21, "too large"),
        (lambda one: one.text().replace("format = 1", "format = 2"), "format 2|newer"),
        (lambda one: one.text().replace("MII", "!!!", 1), "missing, damaged or not PEM"),
        (lambda one: replace(one, ca=new_ca().chain_text).text(), "foreign"),
        (
            lambda one: replace(one, bearer=Pair(one.bearer.chain, new_ca().key)).text(),
            "key does not belong",
        ),
    ],
)
def test_a_spoilt_invite_names_its_fault(cluster, spoil, cause):
    Path("copy").write_text(spoil(cluster.invite(["north"])[0]))
    with pytest.raises(InputError, match=cause):
        Invite.read(Path("copy"))


def test_a_spoilt_cluster_folder_names_its_fault(cluster):
    (cluster.folder / "ca.key").unlink()
    with pytest.raises(InputError, match=r"ca\.key is missing"):
        command("invite", "north")
    (cluster.folder / "cluster.json").write_text("[1]")
    with pytest.raises(InputError, match="damaged"):
        command("revoke", "north")
    with pytest.raises(InputError, match="make one with byzmd init"):
        command("invite", "north", "--cluster=elsewhere")


@pytest.mark.parametrize(
    ("fault", "cause"), [({"is_ca": False}, "is no CA"), ({"days": -1}, "expired on")]
)
def test_an_unfit_ca_is_refused(tmp_path, fault, cause):
    ca, files = authority("Unfit", **fault), (tmp_path / "ca.pem", tmp_path / "key.pem")
    for path, text in zip(files, (ca.chain_text, ca.key_text), strict=True):
        path.write_text(text)
    flags = "--ca-cert", files[0], "--ca-key", files[1]
    with pytest.raises(InputError, match=cause):
        command("init", "--address=host:1", "--cluster", tmp_path / "cluster", *flags)
    assert not (tmp_path / "cluster").exists()


def test_an_invite_ends_with_its_ca(tmp_path):
    ca = authority("Short", days=3)
    invite = Cluster.create(tmp_path / "cluster", "host:1", ca).invite(["north"])[0]
    assert invite.bearer.certificate.not_valid_after_utc == ca.certificate.not_valid_after_utc


def test_an_invite_may_list_an_older_ca_of_the_same_name_first(tmp_path):
    old, new = authority("Root"), authority("Root")
    invite = Cluster.create(tmp_path / "cluster", "host:1", new).invite(["north"])[0]
    both = replace(invite, ca=old.chain_text + new.chain_text)
    assert Invite.parse(both.text(), tmp_path).name == "north"
    with pytest.raises(InputError, match="foreign"):
        Invite.parse(replace(invite, ca=old.chain_text).text(), tmp_path)
