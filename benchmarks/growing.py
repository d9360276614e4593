"""How fast a mark grows into an outline."""

from collections.abc import Iterator

import numpy as np
from skimage.segmentation import random_walker

from benchmarks.harness import Row, peak_memory, seconds
from pipelines.imaging.processing.resampling import even_grid, resample, resample_mask
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.regions.growing.grow import grow
from pipelines.regions.marks import caliper_across
from testbed.sarcomas import Case, read_sarcomas


def run() -> Iterator[Row]:
    sarcomas = [*read_sarcomas()]
    yield _timed("a 6 cm sarcoma", sarcomas[0], with_peer=True)
    volume, truth = max(sarcomas, key=lambda case: case[1].volume_ml)
    thin = even_grid(volume.grid, (0.8, 0.6, 0.6))
    large = resample(volume, thin), resample_mask(truth, thin)
    yield _timed("the largest sarcoma, resampled to 0.8 mm slices", large, with_peer=False)


def _timed(what: str, case: Case, *, with_peer: bool) -> Row:
    volume, truth = case
    line = caliper_across(truth)

    def peer() -> None:
        sphere = [ellipsoid(volume.grid, line.centre_mm, r * line.length_mm) for r in (0.2, 0.7)]
        labels = np.select([sphere[0] > 0.5, sphere[1] < 0.5], [1, 2])
        random_walker(volume.values, labels, spacing=volume.grid.spacing_mm)

    with peak_memory() as peak:
        ours = seconds(lambda: grow(line, volume))
    return Row(
        what=f"Growing: {what}",
        interface="Python",
        ours=ours,
        peer_name="scikit-image random walker" if with_peer else "",
        peer=seconds(peer, repeats=1, warm=False) if with_peer else None,
        target="< 1 s",
        peak_mb=peak.mb,
    )
