"""The defenses as a Flower strategy; docs/reference/flower.md describes it."""

try:
    import flwr  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "byzmd.flower needs Flower: in byzmd's source folder, pip install '.[flower]'"
    ) from error

from byzmd.flower.strategy import RobustFedAvg

__all__ = ["RobustFedAvg"]
