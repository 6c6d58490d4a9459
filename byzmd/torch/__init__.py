"""PyTorch modules as problems, and back; docs/reference/pytorch.md describes them."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "byzmd.torch needs PyTorch: in byzmd's source folder, pip install '.[torch]'"
    ) from error

from byzmd.torch.batches import split
from byzmd.torch.loop import join
from byzmd.torch.problem import TorchProblem
from byzmd.torch.state import loss_state_dict, state_dict

__all__ = ["TorchProblem", "join", "loss_state_dict", "split", "state_dict"]
