"""One gradient for each row, which depends on no other row, as differential privacy needs.

Each row is collated as a batch of one, so no collate function, padding or loss sees two rows.
What is left is state that outlasts a call of the module, and layers that keep any are refused.
"""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad_and_value, vmap
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.instancenorm import _InstanceNorm
from torch.utils._pytree import tree_flatten, tree_map

from byzmd.common import Array, InputError
from byzmd.torch.objective import Objective
from byzmd.torch.state import ModuleState


class RowGradients:
    def __init__(self, objective: Objective, state: ModuleState) -> None:
        self._objective, self._state = objective, state
        self._slots = _slots(objective, state.trained)
        self._traceable = True
        """Until vmap has failed on this module."""
        self._taint: InputError | None = None
        """Names a buffer that a row has written to, which would enter every later gradient."""

    def __call__(self, singles: Sequence[Any], flipped: bool) -> Array:
        """A gradient for each batch of one row, at the module's present parameters."""
        for name, layer in self._objective.named_modules():
            _check_layer(name, layer)
        if self._taint:
            raise self._taint
        before = {name: (b, b.to_dense().clone()) for name, b in self._objective.named_buffers()}
        gradients = self._gradients(singles, flipped)
        for name, now in self._objective.named_buffers():
            buffer, values = before.get(name, (None, now))
            if now is not buffer or not torch.equal(now.to_dense(), values):
                path, _, attribute = name.rpartition(".")
                fault = f"passes its buffer {attribute} from row to row"
                self._taint = _refusal(path, self._objective.get_submodule(path), fault)
                raise self._taint
        return gradients

    def _gradients(self, singles: Sequence[Any], flipped: bool) -> Array:
        size = sum(parameter.numel() for parameter in self._state.trained)
        gradients = torch.empty(len(singles), size, dtype=self._state.dtype).numpy()
        singles = [dict(single) if isinstance(single, Mapping) else single for single in singles]
        for places in _alike(singles):
            together = self._together([singles[place] for place in places], flipped)
            if together is None:
                for place in places:
                    loss = self._objective(singles[place], flipped)
                    found = self._objective.gradients(loss, self._state.trained)
                    gradients[place] = self._state.flatten(found)
            elif len(places) == len(singles):
                return together
            else:
                gradients[places] = together
        return gradients

    def _together(self, singles: Sequence[Any], flipped: bool) -> Array | None:
        """The gradients of rows of one shape in one pass; None if they are to be taken singly."""
        if len(singles) == 1 or not self._traceable:
            return None
        trained = [parameter.detach() for parameter in self._state.trained]
        stacked = tree_map(lambda *parts: torch.stack(parts).to(self._objective.device), *singles)

        def loss(parameters: list[Tensor], single: Any) -> Any:
            named = {name: parameters[number] for name, number in self._slots.items()}
            return functional_call(self._objective, named, (single, flipped), tie_weights=False)

        each = vmap(grad_and_value(loss), in_dims=(None, 0), randomness="different")
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                gradients, losses = each(trained, stacked)
            # Else the loss has reached a parameter by a reference of its own, which vmap misses.
            self._traceable = not losses.requires_grad
        except Exception:  # A fault of the module's own shows again when the rows go singly.
            self._traceable = False
        if not self._traceable:
            return None
        flat = torch.cat([part.reshape(len(singles), -1) for part in gradients], dim=1)
        return flat.to("cpu", self._state.dtype).numpy()


def _slots(module: nn.Module, trained: Sequence[Tensor]) -> dict[str, int]:
    """Each attribute that holds a trained parameter, and that parameter's number.

    A layer that is used twice appears once: functional_call would not put its parameters back.
    """
    numbers = {parameter: number for number, parameter in enumerate(trained)}
    return {
        name: numbers[parameter]
        for path, layer in module.named_modules()
        for name, parameter in layer.named_parameters(path, recurse=False, remove_duplicate=False)
        if parameter in numbers
    }


def _alike(singles: Sequence[Any]) -> list[list[int]]:
    """The places of the rows, in groups that can be stacked without padding."""
    groups: dict[object, list[int]] = defaultdict(list)
    for place, single in enumerate(singles):
        leaves, structure = tree_flatten(single)
        if all(isinstance(leaf, Tensor) and leaf.layout == torch.strided for leaf in leaves):
            groups[repr(structure), *((leaf.shape, leaf.dtype) for leaf in leaves)].append(place)
        else:
            groups[place].append(place)
    return list(groups.values())


def _check_layer(name: str, layer: nn.Module) -> None:
    if isinstance(layer, _BatchNorm) and (layer.training or layer.running_mean is None):
        fault = "normalizes over the batch; use GroupNorm, or fix its running statistics by eval()"
        raise _refusal(name, layer, fault)
    if isinstance(layer, _InstanceNorm) and layer.training and layer.track_running_stats:
        raise _refusal(name, layer, "keeps statistics of the rows; set track_running_stats=False")
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and layer.max_norm is not None:
        raise _refusal(name, layer, "rescales the weights that a row looks up; leave out max_norm")
    is_over_classes = isinstance(layer, nn.CrossEntropyLoss | nn.NLLLoss)
    if is_over_classes and layer.weight is not None and layer.reduction == "mean":
        warnings.warn(
            "class weights cancel in the mean over one row: under privacy, give the loss "
            "reduction='sum' for them to count",
            stacklevel=2,
        )


def _refusal(path: str, layer: nn.Module, fault: str) -> InputError:
    part, _, name = path.partition(".")
    place = f"the {part}'s layer {name}" if name else f"the {part}"
    need = "privacy needs each row's gradient to depend on that row alone"
    return InputError(f"{need}, but {place} ({type(layer).__name__}) {fault}")
