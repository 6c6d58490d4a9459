"""What the master and the workers both need: the maths, the job, tables and the wire."""

import logging

from byzmd.common.allowance import Allowance, Chore
from byzmd.common.arrays import LARGEST, WHOLE, Array, Columns, Mask, State, dual_norm, is_valid
from byzmd.common.errors import ByzmdError, DivergedError, InputError, PeerError, Refusal, RunError
from byzmd.common.names import check_name, duration, listed, natural_order, printable, visible
from byzmd.common.plain import Record, typed
from byzmd.common.seeds import Rng, round_rng, sub_seed
from byzmd.common.theory import Constants

__all__ = [
    "LARGEST", "PROTOCOL", "VERSION", "WHOLE", "Allowance", "Array", "ByzmdError", "Chore",
    "Columns", "Constants", "DivergedError", "InputError", "Mask", "PeerError", "Record",
    "Refusal", "Rng", "RunError", "State", "check_name", "dual_norm", "duration", "is_valid",
    "listed", "log", "natural_order", "printable", "round_rng", "sub_seed", "typed", "visible",
]  # fmt: skip

VERSION = "0.2.0"
PROTOCOL = 2
"""The version of protos/byzmd.proto."""

log = logging.getLogger("byzmd")
log.addHandler(logging.NullHandler())
