"""Adding attackers to a running cluster, and taking them away, wherever they run."""

import secrets
import time
from collections.abc import Sequence
from typing import Protocol

from byzmd.common import InputError, Record, RunError, listed
from byzmd.common.defenses import traits

PREFIX = "injected-"
"""How an injected worker's name begins. The defense never sees names."""
JOIN_SECONDS = 120


class Host(Protocol):
    """Where attackers run: as processes, or as containers."""

    def status(self) -> Record: ...

    def start(self, names: Sequence[str], flags: Sequence[str]) -> None:
        """Start a worker with these `flags` under each name."""

    def last_words(self, name: str) -> str | None:
        """None while an attacker that `start` started still runs."""

    def remove(self, names: Sequence[str]) -> None:
        """End these attackers, free their seats and withdraw their credentials."""


def check_room(state: Record, count: int) -> None:
    free = state["seats"] - len(state["workers"])
    if count > free:
        remedy = "the master's --max-workers sets their number"
        if traits(state["defense"]).fixed_roster:
            remedy = f"the {state['defense']} defense has a fixed roster"
        raise InputError(f"{free} of {state['seats']} seats are free, not {count}: {remedy}")


def danger(state: Record, count: int) -> str | None:
    """Why `count` more attackers would be too many. Those not caught yet pass for honest."""
    workers = state["workers"]
    suspects = [w for w in workers if w["exclusion"] or w["name"].startswith(PREFIX)]
    honest = sum(w["connected"] for w in workers) - sum(w["connected"] for w in suspects)
    bad, tolerance = sum(w["connected"] for w in suspects) + count, state["tolerance"]
    if bad >= honest:
        return (
            f"this takes away the honest majority: {bad} injected or excluded workers against at "
            f"most {honest} honest. No defense holds then, and honest workers may be excluded"
        )
    # Where the tolerance is a bare minority it grows with the seats, and the test above is it.
    if tolerance is not None and tolerance < min(bad, (len(workers) - 1) // 2):
        return f"this makes {bad} attackers, and defense {state['defense']} tolerates {tolerance}"
    return None


def inject(host: Host, flags: Sequence[str], count: int) -> list[str]:
    """Return the attackers' names once all have seats. After a failure none of them stays."""
    batch = secrets.token_hex(3)  # A name that came again would inherit its evidence.
    names = [f"{PREFIX}{batch}-{number}" for number in range(1, count + 1)]
    try:
        host.start(names, flags)
        _wait_for_seats(host, names)
    except BaseException:
        host.remove(names)
        raise
    return names


def withdraw(host: Host, count: int | None) -> list[str]:
    """Remove `count` of the injected attackers, or all, and return their names."""
    names = [w["name"] for w in host.status()["workers"] if w["name"].startswith(PREFIX)][:count]
    if names:
        host.remove(names)
    return names


def _wait_for_seats(host: Host, names: Sequence[str]) -> None:
    end = time.monotonic() + JOIN_SECONDS
    while True:
        # Asked first: an attacker may die on purpose, just after it has taken its seat.
        ended = {name: words for name in names if (words := host.last_words(name)) is not None}
        seated = {w["name"] for w in host.status()["workers"] if w["state"] != "joining"}
        missing = [name for name in names if name not in seated]
        if not missing:
            return
        for name in ended.keys() & missing:
            raise RunError(f"{name} could not join: {ended[name].removeprefix('error: ')}")
        if time.monotonic() > end:
            raise RunError(f"{listed(missing)} did not join within {JOIN_SECONDS} s")
        time.sleep(0.25)
