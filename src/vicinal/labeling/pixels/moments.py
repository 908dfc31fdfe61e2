"""The scaling of models without stored levels: each image by its own mean and spread."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.pixels.scaling import to_lab
from vicinal.lattice.fields import Field
from vicinal.lattice.scales import sampled
from vicinal.lattice.workspace import Workspace


class Moments:
    """An image's ``mean`` and ``spread`` by channel, unmoved by a few hot or dead pixels."""

    def __init__(self, channels: Field, work: Workspace) -> None:
        values, moments = sampled(channels, work), []
        for channel in values:
            valid = channel[~np.isnan(channel)].astype(np.float64)
            valid = valid if len(valid) else np.zeros(1)
            tame = np.clip(valid, *np.quantile(valid, [0.001, 0.999]))
            moments.append((tame.mean(), tame.std() or valid.std() or 1.0))
        self.mean, self.spread = np.array(moments, np.float32).T
        brightest = values.max(axis=0)
        brightest = brightest[brightest > 0]
        self.white = float(np.quantile(brightest, 0.99)) if len(brightest) else 1.0

    def function(self, is_color: bool) -> Callable[[NDArray], NDArray]:
        return partial(to_lab, self.white) if is_color else self._standardized

    def _standardized(self, channels: NDArray) -> NDArray:
        return (channels - self.mean[:, None, None, None]) / (4 * self.spread[:, None, None, None])
