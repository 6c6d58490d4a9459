"""PyTorch problems, which worker processes and DataLoader subprocesses load from this file."""

import os
import random
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset, TensorDataset

from byzmd.torch import TorchProblem, split

HERE = str(Path(__file__))
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def blobs(count=240, seed=0):
    """Three classes, far from the origin: BatchNorm's first statistics do not fit them."""
    rng, labels = np.random.default_rng(seed), torch.arange(count) % 3
    inputs = 20 + 4 * torch.eye(3, 4)[labels] + torch.from_numpy(rng.normal(size=(count, 4)))
    return TensorDataset(inputs.float(), labels)


def network():
    """Its first layer is frozen, and random: every copy has another."""
    frozen = nn.Linear(4, 8).requires_grad_(False)
    return nn.Sequential(frozen, nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, 3))


def problem(shard):
    torch.manual_seed(99 if shard.index is None else shard.index)
    train, test = split(blobs(), shard), blobs(90, seed=1)
    return TorchProblem(shard, network(), nn.CrossEntropyLoss(), train, test=test)


def held_out(shard):
    train, holdout = split(blobs(), shard), split(blobs(90, seed=1), shard)
    return TorchProblem(shard, network(), nn.CrossEntropyLoss(), train, holdout=holdout)


def false_statistics(shard):
    """The first and the last worker send honest gradients, and statistics that ruin a model."""
    made = problem(shard)
    if shard.index in (0, shard.count - 1):
        lie = -1e6 if shard.index else np.nan
        made.measure_buffers = lambda weights, rng: np.full(made.buffer_count, lie)
    return made


def tiny_language_model(folder):
    """A random GPT-2 with a token for each letter, saved as a pretrained one is."""
    import transformers

    sizes = {"vocab_size": 257, "n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.3}
    torch.manual_seed(0)
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    letters = {chr(code): number for number, code in enumerate([*range(33, 127), ord("Ġ")])}
    transformers.GPT2Tokenizer(letters, merges=[]).save_pretrained(folder)


class Augmented(Dataset):
    """Draws from all three global generators, and leaves the id of each process in `folder`."""

    def __init__(self, folder):
        self.folder, self.samples = folder, blobs()

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        (self.folder / str(os.getpid())).touch()
        inputs, label = self.samples[index]
        return inputs + torch.randn(4) + np.random.rand() + random.random(), label
