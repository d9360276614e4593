"""Small networks that have learnt where a lesion ends. `recipes/growing` trains them."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from pipelines.arrays import Values
from pipelines.learning.onnx_session import open_session
from pipelines.regions.growing.lattice import COARSE, DEPTHS, MARKED_DEPTH

CT_NETWORKS = ("ct",)
MR_NETWORKS = ("mr0", "mr1", "mr2")
"""Each was trained without another third of the sarcomas."""
CT_WINDOW_HU = (-160, 240)
SEEN = slice(4, -4)
"""The rows and columns of the lattice that a network sees."""

_Y, _X = np.ix_(COARSE[SEEN], COARSE[SEEN])
CORE = np.hypot(_Y / 0.2, _X / 0.38) < 1
"""The part of the marked slice, as a network sees it, that is surely lesion."""
_AROUND = np.abs(np.hypot(_Y, _X) - 0.59) < 0.05
_PLACES = np.abs(np.meshgrid(DEPTHS, COARSE[SEEN], COARSE[SEEN], indexing="ij"), dtype=np.float32)
_OUTSIDE = -12
_MIRRORS = ((1, 1), (-1, -1), (1, -1), (-1, 1))


def channels(image: Values, axial: float) -> Values:
    """What a network reads, whatever the image's unit. `axial` is 1 for a mark on an axial slice.

    The first channel is scaled by the lesion's own spread, the second by its contrast.
    """
    core, around = image[MARKED_DEPTH][CORE], image[MARKED_DEPTH][_AROUND]
    usual = np.median(core)
    spread, contrast = np.median(np.abs(core - usual)), np.median(around) - usual
    least = 0.1 * np.abs(around - usual).mean() + 1e-6
    offset = image - usual
    by_spread = np.arcsinh(offset / (3 * spread + least))
    by_contrast = 2 * np.tanh(offset * (0.6 * contrast / (contrast**2 + spread**2 + least**2)))
    plane = np.full_like(image, axial)
    return np.stack([by_spread, by_contrast, plane, *_PLACES], dtype=np.float32)


def predict(image: Values, axial: float, networks: tuple[str, ...]) -> tuple[Values, float]:
    """The log odds that each voxel of the lattice is in the lesion, and that there is a lesion.

    Each is the mean over the networks, which share the image's four mirror images between them.
    """
    read = channels(image[:, SEEN, SEEN], axial)[None]
    voxels, wholes = [], []
    for run in range(max(len(_MIRRORS), 2 * len(networks))):
        network, (down, along) = networks[run % len(networks)], _MIRRORS[run % len(_MIRRORS)]
        mirrored = np.ascontiguousarray(read[..., ::down, ::along])
        found, whole = _session(network).run(None, {"channels": mirrored})
        voxels.append(found[0, :, ::down, ::along])
        wholes.append(whole[0])
    odds = np.full(image.shape, _OUTSIDE, np.float32)
    odds[:, SEEN, SEEN] = np.mean(voxels, axis=0)
    return odds, float(np.mean(wholes))


def warm() -> None:
    """Loads the networks, so that the first analysis need not wait for them."""
    for name in CT_NETWORKS + MR_NETWORKS:
        _session(name)


@cache
def _session(name: str) -> Any:
    return open_session((files(__package__) / "networks" / f"{name}.onnx").read_bytes())
