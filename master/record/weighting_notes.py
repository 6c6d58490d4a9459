"""Telling the operator what the weighting does to the sites that have come."""

import numpy as np

from byzmd.common.job.weighting import ROWS, own_weights, size_cap
from byzmd.common.names import listed
from byzmd.master.core.core import Core
from byzmd.master.core.seating import Seating

NOTABLE_CUT = 1.25
"""A cap is worth a note once a site claims this many times as many rows."""


def weighting_note(core: Core, seating: Seating) -> str | None:
    weighting, weights = core.job.weighting, core.site_weights(seating)
    seats, tolerance = np.flatnonzero(seating.taken).tolist(), core.doubted(seating)
    if own_weights(weighting) and weights is not None:
        heaviest = max(seats, key=weights.__getitem__)
        return (
            f"your weights are not capped: {seating.names[heaviest]} has "
            f"{weights[heaviest] / weights[seats].sum():.0%} of each step. If it lies within the "
            "honest sites' differences, it moves the model by that share"
        )
    cap = size_cap(seating.rows[seating.taken], tolerance)
    over = [seat for seat in seats if seating.rows[seat] > NOTABLE_CUT * cap]
    if weighting != ROWS or not cap or not over:
        return None
    claims = listed([f"{seating.names[seat]} ({seating.rows[seat]:,.0f})" for seat in over], 4)
    own = ",".join(f"{seating.names[seat]}={seating.rows[seat]:.0f}" for seat in seats[:5])
    return (
        f"no site counts for more than {cap:,.0f} rows, since {tolerance} may lie about their "
        f"size; that caps {claims}. If you know the sizes to be true, give --weighting "
        f"{own}{',...' if len(seats) > 5 else ''}, or lower --tolerate"
    )


def weighting_warnings(weighting: str, seating: Seating) -> list[str]:
    """Names that the operator's weights have and the roster lacks, or the other way round."""
    own, seated = own_weights(weighting), [*np.array(seating.names)[seating.taken]]
    strangers = [name for name in own if name not in seated]
    unnamed = [str(name) for name in seated if name not in own] if own else []
    warnings = [f"--weighting names {listed(strangers)}, but no such worker has joined"]
    lightest = f"--weighting leaves out {listed(unnamed)}, so each counts as the lightest named"
    return warnings * bool(strangers) + [lightest] * bool(unnamed)
