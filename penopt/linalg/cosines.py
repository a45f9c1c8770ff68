"""Linear maps on a grid that are diagonal in its cosine transform."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.linalg.operators import spectral_bound

_PROBES = 4
_FLOOR = 1e-3  # of the largest entry of a spectrum: room for what the boundary adds
_LEVEL_ROOM = 10.0  # so that the constant image raises the rest of a spectrum by a tenth at most


class Cosines:
    """``laplacian`` is the spectrum of DᵀD, for the differences D along all axes of the grid."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        waves = (2 * np.sin(np.pi / 2 * np.arange(side) / side) for side in shape)
        self.laplacian: Array = reduce(np.add.outer, (wave**2 for wave in waves)).ravel()

    def solve(self, vector: Array, spectrum: Values) -> Array:
        """Apply the inverse of the map that has this spectrum."""
        return self._back(self._forth(vector) / spectrum)

    def spectrum_above(self, product: Callable[[Array], Array]) -> Values:
        """Return the spectrum of a map that bounds a positive semidefinite one from above.

        Its shape is the map's own diagonal in cosines, found by probes, unless flat is tighter.
        """
        from scipy.ndimage import maximum_filter

        def own(x: Array) -> Array:
            return self._forth(product(self._back(x)))

        size = len(self.laplacian)
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, size))
        diagonal = np.abs(sum(signs * own(signs) for signs in probes)).reshape(self._shape)
        root = np.sqrt(maximum_filter(diagonal, 3).ravel() + (_FLOOR * diagonal.max() or 1.0))
        # An intercept leaves little curvature to the constant image, and DᵀD adds none.
        level = own(np.eye(1, size)[0])[0]
        root[0] *= np.sqrt(np.clip(_LEVEL_ROOM * level / root[0] ** 2, _FLOOR, 1.0))
        shaped = root**2 * spectral_bound(lambda x: own(x / root) / root, size)
        flat = spectral_bound(product, size)
        return shaped if np.median(shaped) < flat else flat

    def _forth(self, vector: Array) -> Array:
        from scipy.fft import dctn

        return dctn(vector.reshape(self._shape), norm="ortho").ravel()

    def _back(self, spectrum: Array) -> Array:
        from scipy.fft import idctn

        return idctn(spectrum.reshape(self._shape), norm="ortho").ravel()
