"""A U-Net of three levels, as plain arrays, that corrects class maps."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.deep.backbone import computing_on, device_of, import_torch, quick_precision

STRIDE, HALO = 4, 24
_WIDTHS = (16, 32, 48)
_RATE, _WARM_UP, _DECAY = 6e-3, 0.1, 0.02
_MOMENTUM, _EPSILON = 0.05, 1e-5

# Inputs (n, y, x, n_inputs), the log-odds to correct (n, y, x, n_classes), and codes (n, y, x),
# which are negative where there is no label.
Batch = tuple[NDArray, NDArray, NDArray]


def shapes_of(n_inputs: int, n_classes: int) -> list[tuple[int, ...]]:
    """Return those of a network's arrays: each layer's weights, and then its biases."""
    a, b, c = _WIDTHS
    pairs = [(n_inputs, a), (a, a), (a, b), (b, b), (b, c), (c, c)]
    pairs += [(c + b, b), (b, a), (a + a, a)]
    kernels = [(out, given, 3, 3) for given, out in pairs] + [(n_classes, a, 1, 1)]
    return [shape for kernel in kernels for shape in (kernel, kernel[:1])]


def _forward(values: Any, layer: Callable[[int, Any], Any]) -> Any:
    torch = import_torch()
    pool, enlarge = torch.nn.functional.max_pool2d, torch.nn.functional.interpolate

    def run(values: Any, *indices: int) -> Any:
        for index in indices:
            values = layer(index, values).relu_()
        return values

    fine = run(values, 0, 1)
    middle = run(pool(fine, 2), 2, 3)
    coarse = run(pool(middle, 2), 4, 5)
    middle = run(torch.cat([enlarge(coarse, scale_factor=2), middle], 1), 6, 7)
    return layer(9, run(torch.cat([enlarge(middle, scale_factor=2), fine], 1), 8))


def _convolved(values: Any, weights: Any, biases: Any = None) -> Any:
    return import_torch().nn.functional.conv2d(
        values, weights, biases, padding=weights.shape[2] // 2
    )


def correction(network: Sequence[NDArray], inputs: NDArray, device: str) -> NDArray:
    """Return (n_classes, y, x) for ``inputs`` (y, x, n_inputs), in multiples of `STRIDE`."""
    torch, place = import_torch(), device_of(device)
    with computing_on(place), torch.inference_mode():
        arrays = [torch.tensor(each, device=place) for each in network]
        values = torch.tensor(inputs[None], device=place).permute(0, 3, 1, 2)
        found = _forward(values, lambda i, each: _convolved(each, *arrays[2 * i : 2 * i + 2]))
        return np.asarray(found[0].cpu().numpy())


class NetworkTrainer:
    """A network that is learning, with batch normalization after each layer but the last."""

    def __init__(self, n_inputs: int, weights: NDArray, seed: Sequence[int], device: str) -> None:
        self.device = device_of(device)
        with computing_on(self.device):
            self._start(n_inputs, weights, np.random.default_rng(seed))

    def _start(self, n_inputs: int, weights: NDArray, rng: np.random.Generator) -> None:
        torch = import_torch()
        self.class_weights = self._tensor(weights / weights.max())
        kernels = shapes_of(n_inputs, len(weights))[::2]
        drawn = [rng.normal(0, np.prod(shape[1:]) ** -0.5, shape) for shape in kernels]
        drawn[-1] *= 0  # It starts as no correction at all.
        self.kernels = [self._tensor(k).to(memory_format=torch.channels_last) for k in drawn]
        self.biases, self.means, self.gains, self.variances = (
            [self._tensor(np.full(shape[0], value)) for shape in kernels] for value in (0, 0, 1, 1)
        )
        for each in (*self.kernels, *self.biases, *self.gains):
            each.requires_grad_()
        groups = [{"params": self.kernels}, {"params": self.biases + self.gains, "weight_decay": 0}]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=_DECAY)

    def _tensor(self, values: NDArray) -> Any:
        return import_torch().tensor(values, dtype=import_torch().float32, device=self.device)

    def _layer(self, index: int, values: Any) -> Any:
        if index == len(self.kernels) - 1:
            return _convolved(values, self.kernels[index], self.biases[index])
        own = (each[index] for each in (self.means, self.variances, self.gains, self.biases))
        normalize = import_torch().nn.functional.batch_norm
        return normalize(_convolved(values, self.kernels[index]), *own, True, _MOMENTUM, _EPSILON)

    def learn(self, batches: Iterable[Batch], progress: Iterable[float]) -> None:
        """Take a step at each point of ``progress``, from 0 to 1 in the rate's cycle."""
        torch, optimizer = import_torch(), self.optimizer
        with computing_on(self.device), torch.enable_grad():
            for point, (inputs, odds, codes) in zip(progress, batches, strict=False):
                for group in optimizer.param_groups:
                    group["lr"] = _RATE * float(np.interp(point, (0, _WARM_UP, 1), (0, 1, 0)))
                with quick_precision(self.device):
                    found = _forward(self._tensor(inputs).permute(0, 3, 1, 2), self._layer)
                found = found.permute(0, 2, 3, 1).float() + self._tensor(odds)
                optimizer.zero_grad()
                self._loss(found, torch.tensor(codes, device=self.device)).backward()
                optimizer.step()

    def _loss(self, odds: Any, codes: Any) -> Any:
        """Cross-entropy, and Dice over the classes that are there."""
        torch = import_torch()
        # With the classes first, each step below runs along contiguous samples.
        logs = odds.flatten(0, 2).T.contiguous().log_softmax(dim=0)
        truth = codes.flatten() == torch.arange(len(logs), device=self.device)[:, None]
        weighted = truth * self.class_weights[:, None]
        entropy = -(weighted * logs).sum() / (weighted.sum() + 1e-6)
        shares, sizes = logs.exp() * (codes.flatten() >= 0), truth.sum(dim=1)
        dice = (2 * (shares * truth).sum(dim=1) + 1) / (shares.sum(dim=1) + sizes + 1)
        return entropy + ((1 - dice) * (sizes > 0)).sum() / (sizes > 0).sum().clamp(min=1)

    def frozen(self) -> list[NDArray]:
        """Return its arrays, with the normalizations folded in."""
        arrays = []
        parts = self.kernels, self.biases, self.means, self.gains, self.variances
        for own in zip(*parts, strict=True):
            with computing_on(self.device):
                kernel, bias, mean, gain, variance = (each.detach().cpu().numpy() for each in own)
            factor = gain / np.sqrt(variance + np.float32(_EPSILON))
            arrays += [
                np.ascontiguousarray(kernel * factor[:, None, None, None]),
                bias - mean * factor,
            ]
        return arrays
