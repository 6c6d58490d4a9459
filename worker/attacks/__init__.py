"""The registry of attacks."""

import re
from collections.abc import Callable, Iterator
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from byzmd.common import Array, InputError, specs
from byzmd.common.specs import split_own, with_options
from byzmd.worker.attacks import adaptive, fixed, framing, hiding
from byzmd.worker.attacks.backdoor import backdoor, flipped, plant
from byzmd.worker.attacks.base import Attack, View, whole
from byzmd.worker.attacks.faults import FAULTS


def _sending(send: Callable[..., Array], colludes: bool) -> Callable[..., Attack]:
    """What makes the attack `send(view, ...)` from the rest of its arguments."""

    def make(*numbers: float) -> Attack:
        return Attack(lambda view: send(view, *numbers), colludes)

    return update_wrapper(make, partial(send, None))


def _fault(name: str, default: float) -> Callable[..., Attack]:
    return lambda arg=default: Attack(fault=(name, arg))


_AGAINST_MAJORITIES: tuple[Callable[..., Array], ...] = (
    *(framing.frame, framing.coup, framing.rig, framing.shun, framing.oust),
    *(hiding.fan, hiding.creep, hiding.split, hiding.dodge, hiding.plead),
)
ATTACKS: dict[str, Any] = {
    **{name: _sending(send, False) for name, send in fixed.ALONE.items()},
    **{name: _sending(send, True) for name, send in fixed.COLLUDING.items()},
    **{send.__name__: _sending(send, True) for send in _AGAINST_MAJORITIES},
    **{name: _fault(name, default) for name, default in FAULTS.items()},
    "label-flip": lambda: Attack(poison=flipped),
    "stale": fixed.stale,
    "mimic": fixed.mimic,
    "adaptive": adaptive.adaptive,
    "overstate": lambda rows=1e9: Attack(claimed_rows=whole(rows, "overstate:ROWS", 1, 10**18)),
    "hide-violation": lambda k=0.05: Attack(value_shift=-k),
    "fake-violation": lambda k=0.05: Attack(value_shift=k),
}
BACKDOORS: dict[str, Callable[..., Attack]] = {"backdoor": backdoor, "plant": plant}
"""Each may end in a table's trigger: `:COLUMN=VALUE,...`."""


def make_attack(spec: str) -> Attack:
    """The attack that `NAME[:ARG]` or `FILE.py:NAME` names; `+` joins several."""
    parts = [_load(text) if ".py" in text else _build(text) for text in split_attack(spec)]
    senders = [part for part in parts if part.gradients]
    faults = [part.fault for part in parts if part.fault]
    if len(senders) > 1 or len(faults) > 1:
        both = "choose the gradients" if len(senders) > 1 else "be a fault on the wire"
        raise InputError(f"attack {spec!r}: only one of its parts can {both}")
    return Attack(
        gradients=senders[0].gradients if senders else None,
        colludes=any(part.colludes for part in parts),
        poison=next((part.poison for part in parts if part.poison), None),
        value_shift=sum(part.value_shift for part in parts),
        fault=faults[0] if faults else None,
        claimed_rows=max(part.claimed_rows for part in parts),
        probe=next((part.probe for part in parts if part.probe), None),
    )


def _build(text: str) -> Attack:
    head, *rest = re.split(r":(?=[^:]*=)", text, maxsplit=1) if _name(text) in BACKDOORS else [text]
    triggered = {name: partial(make, rest) for name, make in BACKDOORS.items()}
    return specs.build("attack", head, ATTACKS | triggered)


def _name(text: str) -> str:
    return text.split(":")[0].strip().lower()


def split_attack(spec: str) -> Iterator[str]:
    """Split at each `+` that follows a whole attack: not inside `1e+3`, nor inside a path."""
    text, *pieces = spec.split("+")
    for piece in pieces:
        built_in = _name(text) in (*ATTACKS, *BACKDOORS)
        if ".py:" in text or (built_in and not re.search(r"([\d.][eE]|:)$", text)):
            yield text.strip()
            text = piece
        else:
            text += "+" + piece
    yield text.strip()


def _load(spec: str) -> Attack:
    """A user's function of the view, with a check on what it returns."""
    spec, options = split_own(spec) or (spec, "")
    function = with_options(f"attack {spec}", specs.load(spec), options)

    def send(view: View) -> Array:
        answer = function(view)
        rows, dim = np.asarray(answer), view.weights.size
        if rows.shape not in ((view.count, dim), (1, dim), (dim,)) or rows.dtype.kind not in "iuf":
            found = f"shape {rows.shape} of {rows.dtype}" if rows.ndim else repr(answer)
            raise InputError(
                f"attack {spec} should return {view.count} × {dim} numbers, a row for each "
                f"attacker, or one row for all; it returned {found}"
            )
        return rows

    return Attack(send, colludes=True)
