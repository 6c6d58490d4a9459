"""The registry of defenses."""

import functools
from collections.abc import Callable

from byzmd.common import Constants, InputError, specs
from byzmd.common.defenses.base import Defense, Setting, Traits, UserDefense
from byzmd.common.errors import ToleranceError

DEFENSES = {
    "auto": "byzmd.common.defenses.auto.defense:Auto",
    "paper": "byzmd.common.defenses.paper:Paper",
    "mean": "byzmd.common.defenses.baselines:Mean",
    "median": "byzmd.common.defenses.baselines:Median",
    "trimmed-mean": "byzmd.common.defenses.baselines:TrimmedMean",
    "krum": "byzmd.common.defenses.baselines:Krum",
    "multi-krum": "byzmd.common.defenses.baselines:MultiKrum",
    "bulyan": "byzmd.common.defenses.baselines:Bulyan",
    "geometric-median": "byzmd.common.defenses.baselines:GeometricMedian",
    "centered-clipping": "byzmd.common.defenses.baselines:CenteredClipping",
    "nnm-trimmed-mean": "byzmd.common.defenses.baselines:NnmTrimmedMean",
    "caf": "byzmd.common.defenses.baselines:Caf",
}
"""Each is imported when a job names it."""

ORACLE = "oracle"
"""The mean of the honest workers. Only the simulator knows who they are."""
_BUILT_IN = DEFENSES | {ORACLE: "byzmd.common.defenses.baselines:Oracle"}

_ANY_SETTING = Setting(dim=1, constants=Constants(1, 1, 1, 0.5, workers=1, rounds=1))


def check_defense(spec: str) -> str:
    """The defense's name without its settings; an InputError if either is wrong."""
    name, factory = _find(spec)
    if name in DEFENSES:
        factory(_ANY_SETTING)  # Only the constructor knows a setting's range.
    return name


def make_defense(spec: str, setting: Setting) -> Defense:
    """The defense that `NAME[:key=value...]` or `FILE.py:NAME[:key=value...]` names."""
    name, factory = _find(spec)
    return factory(setting) if name in _BUILT_IN else UserDefense(name, factory(setting))


def refuse_oracle(name: str) -> None:
    if name == ORACLE:
        raise InputError("the oracle is told who attacks, so only simulate and gauntlet have it")


@functools.cache
def traits(spec: str) -> Traits:
    """Those of the built-in defense that `spec` names; the usual ones for any other."""
    name = spec.partition(":")[0].strip().lower()
    if name not in _BUILT_IN:
        return Traits(weighs_sites=True)
    return getattr(specs.load(_BUILT_IN[name]), "traits", Traits())


def tolerance(defense: Defense, workers: int, wanted: int | None) -> int:
    """How many of `workers` to withstand: `wanted`, but no more than the defense can."""
    most = getattr(defense, "most_tolerated", lambda m: (m - 1) // 2)(workers)
    return max(0, int(most if wanted is None else min(wanted, most)))


def doubted_sizes(spec: str, tolerated: int) -> int:
    """How many claims of rows the cap must take for lies, under the defense that `spec` names."""
    return 0 if traits(spec).believes_sizes else tolerated


def check_tolerance(defense: Defense, workers: int, wanted: int | None) -> None:
    """A ToleranceError if the defense cannot withstand `wanted` attackers among `workers`."""
    most = tolerance(defense, workers, None)
    if wanted is not None and wanted > most:
        raise ToleranceError(
            f"this defense withstands at most {most} of {workers} workers attacking, not {wanted}: "
            "lower --tolerate, add workers or choose another defense"
        )


def _find(spec: str) -> tuple[str, Callable[[Setting], Defense]]:
    """The name, and what makes that defense with the settings after it."""
    typed, _, options = (part.strip() for part in spec.partition(":"))
    name, options = (own := specs.split_own(spec)) or (typed.lower(), options.lower())
    if not own and typed.endswith(".py"):
        raise InputError(f"defense {typed} lacks the name of its class: FILE.py:NAME")
    if not own and name not in _BUILT_IN:
        raise specs.unknown("defense", typed, _BUILT_IN)
    factory = specs.load(_BUILT_IN.get(name, name))
    return name, specs.with_options(f"defense {name}", factory, options)
