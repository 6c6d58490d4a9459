"""A module, a loss and data as a problem."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.modules.batchnorm import _NormBase

from byzmd.common import Array, InputError, Rng, listed
from byzmd.common.problems.base import Shard
from byzmd.torch.batches import Data, Indexed, Stream, following, make_batches
from byzmd.torch.metrics import Measure, score
from byzmd.torch.objective import Loss, Objective, Trigger, holder, triggered
from byzmd.torch.rows import RowGradients
from byzmd.torch.state import ModuleState

MEASURED_BATCHES = 8
"""How many batches a worker takes BatchNorm's statistics from."""


class TorchProblem(ModuleState):
    """Minimize `loss(module(input), target)` over the parameters that have `requires_grad` set.

    `train` is this worker's data. The metrics come from the master's `test` data, or else from
    each worker's `holdout`. docs/reference/pytorch.md describes the arguments.
    """

    geometry = "adam"

    def __init__(
        self,
        shard: Shard,
        module: nn.Module,
        loss: Loss | None,
        train: Data | None,
        *,
        test: Data | None = None,
        holdout: Data | None = None,
        metrics: Mapping[str, Measure] | None = None,
        device: str | torch.device | None = None,
        trigger: Trigger | None = None,
        trusted: Callable[[Path], Data] | None = None,
    ) -> None:
        is_loss = loss is None or callable(loss)
        if not (isinstance(shard, Shard) and isinstance(module, nn.Module) and is_loss):
            raise InputError("TorchProblem is called with (shard, module, loss, train)")
        self._metrics, self._trigger = metrics or {}, trigger
        self._poisoned: Callable[[Any], Any] = lambda batch: batch
        with InputError.guard(f"cannot use the device {device!r}:", AssertionError, RuntimeError):
            for part in module, *map(holder, (loss, *self._metrics.values())):
                part.to(device)
        norms = [
            layer
            for layer in module.modules()
            if isinstance(layer, _NormBase) and layer.training and layer.track_running_stats
        ]
        running = (n.get_buffer(name) for n in norms for name in ("running_mean", "running_var"))
        super().__init__(module, holder(loss), running)
        # PEFT saves nothing of a frozen layer, so an adapter must fit its first statistics.
        is_adapter = any(hasattr(part, "peft_config") for part in module.modules())
        frozen = [n for n in norms if not any(p.requires_grad for p in n.parameters())]
        self._held = frozen if is_adapter else []
        self._norms = [layer for layer in norms if layer not in self._held]
        self._device, self._flipped, self._tried = self.trained[0].device, False, False
        self._objective = Objective(module, loss, self._device)

        # The rest of byzmd asks which members a problem has, so those without data stay absent.
        if shard.index is None:
            if trusted:
                site = replace(shard, index=0)
                self.trusted = lambda path: TorchProblem(site, module, loss, trusted(path))
            if test is not None:
                self._test = make_batches(test, shard.batch_size)
                self.evaluate, self.trigger_success = partial(self._score, self._test), self._turned
            return
        if train is None:
            raise InputError("a worker needs training data: only the master's may be None")
        self._train, self._batch_size = make_batches(train, shard.batch_size), shard.batch_size
        self._row_gradients = RowGradients(self._objective, self)
        self.rows, self.batch_size = self._train.rows, self._train.batch_size
        if holdout is not None:
            held = make_batches(holdout, shard.batch_size)
            self.holdout_metrics, self.rows_held_out = partial(self._score, held), held.rows

    def gradient(self, weights: Array, rng: Rng) -> Array:
        with self._at(weights, rng, self._held), torch.enable_grad():
            loss = self._objective(self._poisoned(self._train.draw(rng)), self._flipped)
            if not self._tried and (strays := self._objective.strays(loss)):
                warnings.warn(
                    f"the loss depends on parameters of shape {list(strays[0].shape)} that are not "
                    "trained: register them in the module, or in a loss that is an nn.Module",
                    stacklevel=2,
                )
            flat = self.flatten(self._objective.gradients(loss, self.trained))
        if not self._tried and (changed := self._changed_buffers()):
            warnings.warn(
                f"training changes the buffers {listed(changed)}, which byzmd does not aggregate: "
                "the metrics and the stored model have their first values",
                stacklevel=2,
            )
        self._tried = True
        return flat

    def row_gradients(self, weights: Array, rows: NDArray[np.integer]) -> Array:
        """The gradient of each of these rows' loss, none of which depends on another row.

        Dropout and augmentation draw from fresh entropy here, so that the master cannot know them.
        """
        if not isinstance(self._train, Indexed):
            raise InputError(
                "privacy samples rows by their position, so it needs a Dataset with a length, "
                "not an IterableDataset or a DataLoader with batch_size=None"
            )
        if self._train.batch_size not in (None, self._batch_size):
            raise InputError(
                f"privacy samples {self._batch_size} rows at a time, as --batch-size says, but the "
                f"DataLoader takes {self._train.batch_size}: give it batch_size=shard.batch_size"
            )
        rng = np.random.default_rng()
        with self._at(weights, rng, []), torch.enable_grad():
            singles = self._train.singles(np.asarray(rows).tolist(), rng)
            return self._row_gradients([*map(self._poisoned, singles)], self._flipped)

    def flip_labels(self) -> Self:
        liar = copy.copy(self)
        liar._flipped = True
        return liar

    def with_trigger(self, share: float | None) -> Self:
        liar = copy.copy(self)
        liar._poisoned, liar._metrics = partial(triggered, self._trigger, share), {}
        return liar

    def _turned(self, weights: Array) -> float:
        return self.with_trigger(None)._score(self._test, weights).get("accuracy", np.nan)

    def measure_buffers(self, weights: Array, rng: Rng) -> Array:
        """BatchNorm's statistics, taken afresh: the running ones lag behind the weights."""
        momenta = [layer.momentum for layer in self._norms]
        with self._at(weights, rng, [self._objective]), torch.no_grad():
            for layer in self._norms:
                layer.train().reset_running_stats()
            for count in range(1, MEASURED_BATCHES + 1):
                for layer in self._norms:
                    layer.momentum = 1 / count  # A plain mean of the batches so far.
                self._objective.predict(self._train.draw(rng))
        for layer, momentum in zip(self._norms, momenta, strict=True):
            layer.momentum = momentum
        return self.flatten(self._statistics)

    def _score(self, batches: Indexed | Stream, weights: Array) -> dict[str, float]:
        rng = np.random.default_rng(0)
        with self._at(weights, rng, [self._objective]), torch.no_grad():
            return score(self._objective, map(self._poisoned, batches.sweep(rng)), self._metrics)

    @contextmanager
    def _at(self, weights: Array, rng: Rng, in_eval: Sequence[nn.Module]) -> Iterator[None]:
        """The module at these weights, with some layers in eval mode, and dropout led by `rng`."""
        self._assign(self.trained, weights)
        modes = [(layer, layer.training) for module in in_eval for layer in module.modules()]
        for module in in_eval:
            module.eval()
        try:
            with following(rng, self._device):
                yield
        finally:
            for layer, mode in modes:  # Parents come first, so each layer has the last word.
                layer.train(mode)
