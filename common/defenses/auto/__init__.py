"""The default defense, which measures its thresholds from the run."""

from byzmd.common.defenses.auto.defense import Auto

__all__ = ["Auto"]
