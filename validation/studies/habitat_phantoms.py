"""Habitat phantoms.

They have Rician noise, partial volume and a grid for each sequence. The harder scenarios are
radiotherapy, 2.5 times the noise, 7 mm of motion, 7 mm diffusion slices, the scanner's ADC map, a
40 mL tumour and thin layers. The intervals count habitats, so they are too narrow.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipelines.habitat.anatomy import draw_anatomy, treated
from pipelines.habitat.phantom import HabitatProtocol
from pipelines.phantoms.encoding import Vendor
from testbed.habitats import Case, layered
from validation.figures import DataSet, Figure, Used, share

USUAL = DataSet("Usual tumours", is_phantom=True)
HARDER = DataSet("Seven harder scenarios", is_phantom=True)

_FIRST_SEED = 501
"""Seeds under 20 were used for tuning."""
_MOVED = {"diffusion": (2.0, 4.0, 3.0), "pre": (1.5, 0.0, 0.0), "post": (-4.0, 2.0, 5.0)}
_THICK = HabitatProtocol(t2_mm=(5, 0.8, 0.8), diffusion_mm=(7, 3, 3), t1_mm=(5, 1.5, 1.5), noise=30)
SCENARIOS = {
    USUAL: [(draw_anatomy, HabitatProtocol())],
    HARDER: [
        (lambda seed: treated(draw_anatomy(seed)), HabitatProtocol()),
        (draw_anatomy, HabitatProtocol(noise=45)),
        (draw_anatomy, HabitatProtocol(motion_mm=_MOVED)),
        (draw_anatomy, replace(_THICK, b_values=(0, 800))),
        (draw_anatomy, HabitatProtocol(scanner_adc=True)),
        (lambda seed: draw_anatomy(seed, scale=0.6), HabitatProtocol(noise=25)),
        (lambda seed: layered(draw_anatomy(seed), 5), HabitatProtocol(noise=25)),
    ],
}


def run() -> Iterator[Figure]:
    seed = _FIRST_SEED
    for data, scenarios in SCENARIOS.items():
        wrong, errors = [], []
        for anatomy_of, protocol in scenarios:
            for vendor in Vendor:
                with TemporaryDirectory() as folder:
                    case = Case(Path(folder), anatomy_of(seed), protocol, vendor=vendor, seed=seed)
                    habitats = case.habitats()
                wrong.append(case.share_wrong(habitats))
                errors += map(abs, case.volume_errors(habitats).values())
                seed += 1
        what = (
            f"Habitat volumes within 5% (largest error {max(errors):.1%}, "
            f"{np.mean(wrong):.1%} of voxels wrong)"
        )
        yield Figure(what, share(np.less(errors, 0.05)), data, len(wrong), Used.NO, ".0%")
