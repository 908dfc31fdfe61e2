"""The guide: an input's channels, reduced to one or three of a standard size."""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.guidance import project
from vicinal.lattice.fields import NO_HALO, Field, Revisited, flat
from vicinal.lattice.geometry import Box
from vicinal.lattice.scales import ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace


class _PrincipalComponents(Field):
    """The scene's own leading components, scaled so that their variances add up to one."""

    def __init__(self, channels: Field, commensurate: bool) -> None:
        super().__init__(1 if channels.count == 1 else 3, channels.shape, [channels])
        self.commensurate = commensurate
        self.projection: tuple[NDArray, NDArray] | None = None

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.projection is not None:
            return
        values = sampled(self.inputs[0], work, 2**13).astype(np.float64)
        known = np.isfinite(values)
        mean = np.where(known, values, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        centered = np.where(known, values - mean[:, None], 0)
        covariance = np.einsum("in,jn->ij", centered, centered) / values.shape[1]
        unit = np.ones(len(mean))
        if not self.commensurate:
            unit /= np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
        variances, directions = np.linalg.eigh(covariance * np.outer(unit, unit))
        leading = directions.T[::-1][: self.count]
        leading = (
            leading * np.sign(leading[range(len(leading)), np.abs(leading).argmax(axis=1)])[:, None]
        )
        matrix = np.zeros((self.count, len(mean)), np.float32)
        matrix[: len(leading)] = (
            leading * unit / np.sqrt(max(variances[-self.count :].sum(), 1e-12))
        )
        self.projection = mean.astype(np.float32), matrix

    def read(self, box: Box) -> NDArray:
        assert self.projection is not None
        values = np.ascontiguousarray(self.inputs[0].read(box))
        return project(flat(values), *self.projection).reshape(-1, *values.shape[1:])


def guide_of(inputs: ScaleSpace) -> Field:
    """Return the guide, which all contexts and stages of a scene share."""
    # An image's channels have been scaled to match. A table's columns have any units.
    is_image = inputs.geometry.ndim > 1
    return inputs.shared(
        "guide", lambda: Revisited(_PrincipalComponents(inputs.field, is_image), NO_HALO)
    )
