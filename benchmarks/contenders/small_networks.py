"""Small NumPy models as byzmd problems, for sweeps that PyTorch would make slow.

`--data` is an .npz file with the rows `x`, their classes `y`, and each row's `site`, which is −1
for the rows that are held out.
"""

import copy
import functools
import math

import numpy as np

HIDDEN, FILTERS, KERNEL = 32, 8, 3


class Network:
    """Layers with ReLU between them. The first sees each of a row's patches, if it has any."""

    def __init__(self, shard, hidden, convolves=False):
        with np.load(shard.data) as file:
            x, y, site = file["x"].astype(np.float32), file["y"], file["site"]
        own = site == (-1 if shard.index is None else shard.index)
        self.x = _patches(x[own]) if convolves else x[own, None]
        self.y, self.classes, self.batch = y[own], int(y.max()) + 1, shard.batch_size
        self.rows, (patches, width) = len(self.y), self.x.shape[1:]
        self.shapes = [(width + 1, hidden or self.classes)]
        self.shapes += [(patches * hidden + 1, self.classes)] if hidden else []

    def initial_weights(self):
        rng, deep = np.random.default_rng(0), len(self.shapes) > 1
        layers = [deep * rng.normal(0, shape[0] ** -0.5, shape).ravel() for shape in self.shapes]
        return np.concatenate(layers, dtype=np.float32)

    def gradient(self, weights, rng):
        rows = rng.integers(self.rows, size=self.batch)
        return self.gradients(weights, self.x[rows][None], self.y[rows][None])[0]

    def row_gradients(self, weights, rows):
        return self.gradients(weights, self.x[rows][:, None], self.y[rows][:, None])

    def gradients(self, weights, x, y):
        """The mean gradient of each batch, from batches × rows × patches × columns."""
        (count, size), (layers, inputs, scores) = y.shape, self._forward(weights, x)
        error = np.exp(scores - scores.max(-1, keepdims=True))
        error /= error.sum(-1, keepdims=True)
        error = (error - (y[..., None] == np.arange(self.classes))) / size
        parts = []
        for layer, seen in zip(layers[::-1], inputs[::-1], strict=True):
            error = error.reshape(count, seen.shape[1], layer.shape[-1])
            parts += [error.sum(1), (seen.swapaxes(1, 2) @ error).reshape(count, -1)]
            if seen is not inputs[0]:
                error = error @ layer[..., :-1, :].swapaxes(-1, -2) * (seen > 0)
        return np.concatenate(parts[::-1], axis=1)

    def _forward(self, weights, x):
        cut, (count, size, _, width) = math.prod(self.shapes[0]), x.shape
        parts = zip((weights[..., :cut], weights[..., cut:]), self.shapes, strict=False)
        layers = [part.reshape(*weights.shape[:-1], *shape) for part, shape in parts]
        inputs = [x.reshape(count, -1, width)]
        scores = inputs[0] @ layers[0][..., :-1, :] + layers[0][..., -1:, :]
        for layer in layers[1:]:
            inputs.append(np.maximum(scores, 0).reshape(count, size, -1))
            scores = inputs[1] @ layer[..., :-1, :] + layer[..., -1:, :]
        return layers, inputs, scores

    def evaluate(self, weights):
        right = self._forward(weights, self.x[None])[2][0].argmax(-1) == self.y
        recalls = {f"recall_{label}": right[self.y == label].mean() for label in set(self.y)}
        return {"accuracy": right.mean(), **recalls}

    def flip_labels(self):
        flipped = copy.copy(self)
        flipped.y = self.classes - 1 - self.y
        return flipped


def _patches(x):
    side = math.isqrt(x.shape[1])
    images = x.reshape(-1, side, side)
    windows = np.lib.stride_tricks.sliding_window_view(images, (KERNEL, KERNEL), (1, 2))
    return windows[:, ::2, ::2].reshape(len(x), -1, KERNEL**2)


linear = functools.partial(Network, hidden=0)
mlp = functools.partial(Network, hidden=HIDDEN)
cnn = functools.partial(Network, hidden=FILTERS, convolves=True)
