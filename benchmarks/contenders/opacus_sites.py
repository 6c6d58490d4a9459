"""Opacus at each site, and a server that takes an SGD step along the mean of their gradients."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from opacus import GradSampleModule
from opacus.accountants.utils import get_noise_multiplier
from opacus.optimizers import DPOptimizer
from opacus.utils.uniform_sampler import UniformWithReplacementSampler
from torch import nn
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import TensorDataset

warnings.filterwarnings("ignore", "Full backward hook|Optimal order is the")


@dataclass(frozen=True)
class Settings:
    epsilon: float
    delta: float
    clip_norm: float
    batch_size: int
    rounds: int


@functools.cache
def noise_multiplier(settings: Settings, rate: float) -> float:
    """By Opacus's default accountant, PRV, which needs less noise than Rényi accounting."""
    return get_noise_multiplier(
        target_epsilon=settings.epsilon,
        target_delta=settings.delta,
        sample_rate=rate,
        steps=settings.rounds,
        accountant="prv",
    )


def train(
    module: nn.Module,
    loss: nn.Module,
    sites: Sequence[TensorDataset],
    settings: Settings,
    step: float,
) -> nn.Module:
    """The mean of the last half of the iterates, as byzmd returns. The sites are of one size."""
    (rows,) = {len(site) for site in sites}
    rate, tail, hooked = settings.batch_size / rows, AveragedModel(module), GradSampleModule(module)
    server = torch.optim.SGD(module.parameters(), step)
    private = DPOptimizer(
        server,
        noise_multiplier=noise_multiplier(settings, rate),
        max_grad_norm=settings.clip_norm,
        expected_batch_size=settings.batch_size,
    )
    batches = [
        UniformWithReplacementSampler(num_samples=rows, sample_rate=rate, steps=settings.rounds)
        for _ in sites
    ]
    for number, chosen in enumerate(zip(*batches, strict=True)):
        gradients = []
        for site, positions in zip(sites, chosen, strict=True):
            inputs, labels = site[positions]
            private.zero_grad(set_to_none=True)
            loss(hooked(inputs), labels).backward()
            private.pre_step()  # Clips, adds noise and divides.
            gradients.append([parameter.grad for parameter in module.parameters()])
        for parameter, *parts in zip(module.parameters(), *gradients, strict=True):
            parameter.grad = torch.stack(parts).mean(0)
        server.step()
        if number >= settings.rounds // 2:
            tail.update_parameters(module)
    return tail.module
