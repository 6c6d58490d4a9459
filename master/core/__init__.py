"""The round core: the maths of a run, with no socket, clock or file."""

from byzmd.master.core.core import Core, model_of
from byzmd.master.core.guarantee import Guarantee
from byzmd.master.core.reports import Reports
from byzmd.master.core.roster import Roster, Seat, Seating, Standing

__all__ = ["Core", "Guarantee", "Reports", "Roster", "Seat", "Seating", "Standing", "model_of"]
