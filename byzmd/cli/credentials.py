"""`byzmd init`, `invite` and `revoke`, and finding the credentials that they wrote."""

import contextlib
import os
from pathlib import Path

from byzmd.cli.options import CLUSTER, argument, option
from byzmd.common import ByzmdError, InputError, listed, log
from byzmd.common.credentials.certificates import CA_DAYS, Pair, check_ca, read_text
from byzmd.common.credentials.cluster import DEFAULT_FOLDER, INVITE_DAYS, REGISTER, Cluster
from byzmd.common.files import make_folder, replace_text, writing
from byzmd.common.wire import DEFAULT_ADDRESS, is_loopback
from byzmd.deploy.operator import Operator

NAMES = argument("NAME...", "The workers' names.")


def init(
    address: str = option("HOST:PORT", "The master's address, as workers dial it.", default=...),
    cluster: Path | None = CLUSTER,
    ca_cert: Path | None = option("FILE", "Your own CA's certificate, or its chain, as PEM."),
    ca_key: Path | None = option("FILE", "Its key, as PEM."),
) -> None:
    """Make a cluster's credentials, once for many runs."""
    ca = None
    if ca_cert and ca_key:
        ca = Pair.parse(read_text(ca_cert), read_text(ca_key), f"{ca_cert} and {ca_key}")
        check_ca(ca, str(ca_cert))
    elif ca_cert or ca_key:
        raise InputError("your own CA needs both --ca-cert and --ca-key")
    made = Cluster.create(cluster or DEFAULT_FOLDER, address, ca)
    print(f"The credentials for a master at {made.address} are in {made.folder}. Keep them secret.")
    print("Next, for each worker: byzmd invite NAME" + (f" --cluster {cluster}" if cluster else ""))


def invite(
    names: list[str] = NAMES,
    cluster: Path | None = CLUSTER,
    out: Path = option("DIR", "Where to write the files.", default=Path()),
    days: float = option("N", "How long an invite is valid.", default=INVITE_DAYS),
) -> None:
    """Write NAME.invite, all that a worker on another machine needs."""
    if not 0 < days <= CA_DAYS:
        raise InputError(f"--days is above 0 and at most {CA_DAYS}")
    issuer = Cluster(cluster or DEFAULT_FOLDER)
    with writing(out):
        make_folder(out)
    for issued in issuer.invite(names, days):
        replace_text(path := out / f"{issued.name}.invite", issued.text())
        print(f"{path}, valid until {issued.bearer.certificate.not_valid_after_utc:%Y-%m-%d}")
    log.info("Send each file privately. Its machine runs: byzmd worker --invite FILE --data TABLE")


def revoke(names: list[str] = NAMES, cluster: Path | None = CLUSTER) -> None:
    """Withdraw every invite of these workers. A running master drops them within a second."""
    issuer = Cluster(cluster or DEFAULT_FOLDER)
    issuer.revoke(names)
    print(f"Revoked {listed(names)}.")
    # One that is not connected has no stream for the master to end, and would keep its seat.
    with contextlib.suppress(ByzmdError):
        operator = Operator(issuer.address, issuer, patience=2)
        away = {one["name"] for one in operator.status()["workers"] if not one["connected"]}
        operator.dismiss([name for name in names if name in away])


def chosen_cluster(folder: Path | None, insecure: bool) -> Cluster | None:
    """Credentials are used whenever there are some, unless plain text is asked for."""
    if folder and insecure:
        raise InputError("--cluster means TLS, and --insecure plain text: give one of them")
    found = folder or os.path.lexists(DEFAULT_FOLDER / REGISTER)
    return Cluster(folder or DEFAULT_FOLDER) if found and not insecure else None


def find_operator(address: str | None, folder: Path | None, insecure: bool) -> Operator:
    cluster = chosen_cluster(folder, insecure)
    address = (address or (cluster.address if cluster else DEFAULT_ADDRESS)).strip()
    if not (cluster or insecure or is_loopback(address)):
        raise InputError(
            f"{address} is not loopback: give the operator's credentials by --cluster DIR, "
            "or --insecure if the master runs so"
        )
    return Operator(address, cluster)
