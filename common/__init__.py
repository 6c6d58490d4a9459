"""What the master and the workers both need: the maths, the job, tables and the wire."""

import logging

from byzmd.common.allowance import Allowance, Chore
from byzmd.common.arrays import (
    LARGEST,
    SAFE_SQUARES,
    WHOLE,
    Array,
    Columns,
    Mask,
    Norm,
    Shapes,
    State,
    dual_norm,
    first_layer,
    is_valid,
    subtract_multiple,
    valid_rows,
)
from byzmd.common.errors import (
    ByzmdError,
    DivergedError,
    InputError,
    PeerError,
    Refusal,
    RunError,
    SiteDeclines,
    ToleranceError,
)
from byzmd.common.names import check_name, duration, listed, natural_order, printable, visible
from byzmd.common.plain import typed
from byzmd.common.seeds import round_rng, sub_seed
from byzmd.common.theory import Constants, risk_bound, theory_step

__all__ = ["Allowance", "Array", "ByzmdError", "Chore", "Columns", "Constants", "DivergedError"]
__all__ += ["LARGEST", "PROTOCOL", "InputError", "Mask", "Norm", "PeerError", "Refusal", "RunError"]
__all__ += ["SAFE_SQUARES", "VERSION", "WHOLE", "Shapes", "SiteDeclines", "State", "ToleranceError"]
__all__ += ["check_name", "dual_norm", "duration", "first_layer", "is_valid", "listed", "log"]
__all__ += ["natural_order", "printable", "risk_bound", "round_rng", "sub_seed"]
__all__ += ["subtract_multiple", "theory_step", "typed", "valid_rows", "visible"]

VERSION = "0.2.0"
PROTOCOL = 2
"""The version of protos/byzmd.proto."""

log = logging.getLogger("byzmd")
log.addHandler(logging.NullHandler())
