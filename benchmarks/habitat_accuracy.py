"""`python -m benchmarks.habitat_accuracy` gives the figures in docs/habitat.md."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA
from pipelines.habitat.anatomy import draw_anatomy, treated
from pipelines.habitat.phantom import HabitatProtocol
from pipelines.phantoms.encoding import Vendor
from testbed.habitats import Case, breast_enhancement, layered, siemens_adc_error

_FIRST_SEED = 500
"""Seeds under 20 were used for tuning."""
_MOVED = {"diffusion": (2.0, 4.0, 3.0), "pre": (1.5, 0.0, 0.0), "post": (-4.0, 2.0, 5.0)}
_THICK = HabitatProtocol(t2_mm=(5, 0.8, 0.8), diffusion_mm=(7, 3, 3), t1_mm=(5, 1.5, 1.5), noise=30)
_SCENARIOS = {
    "Usual": (draw_anatomy, HabitatProtocol()),
    "After radiotherapy": (lambda seed: treated(draw_anatomy(seed)), HabitatProtocol()),
    "Noise 2.5 times as high": (draw_anatomy, HabitatProtocol(noise=45)),
    "Motion of up to 7 mm": (draw_anatomy, HabitatProtocol(motion_mm=_MOVED)),
    "7 mm diffusion slices, b = 0 and 800": (draw_anatomy, replace(_THICK, b_values=(0, 800))),
    "The scanner's ADC map": (draw_anatomy, HabitatProtocol(scanner_adc=True)),
    "A 40 mL tumour": (lambda seed: draw_anatomy(seed, scale=0.6), HabitatProtocol(noise=25)),
    "Layers under a 5 mm rim": (
        lambda seed: layered(draw_anatomy(seed), 5),
        HabitatProtocol(noise=25),
    ),
}
_STAGES = ((0, False), (1, False), (1, True))


def phantoms() -> None:
    print("| Phantoms | Voxels wrong: Bayes | + MRF | + partial volume | Volume error: median "
          "| Largest | Within 5% |\n" + "|---" * 7 + "|")  # fmt: skip
    seed = _FIRST_SEED
    for name, (anatomy_of, protocol) in _SCENARIOS.items():
        wrong, errors = [], []
        for vendor in Vendor:
            seed += 1
            with tempfile.TemporaryDirectory() as folder:
                case = Case(Path(folder), anatomy_of(seed), protocol, vendor=vendor, seed=seed)
                stages = [case.habitats(mrf_weight=w, partial_volume=p) for w, p in _STAGES]
            wrong.append([case.share_wrong(habitats) for habitats in stages])
            errors += map(abs, case.volume_errors(stages[-1]).values())
        cells = (*np.mean(wrong, axis=0), np.median(errors), max(errors))
        within = f"{sum(error < 0.05 for error in errors)} of {len(errors)}"
        print(f"| {name} | {' | '.join(f'{cell:.1%}' for cell in cells)} | {within} |", flush=True)


if __name__ == "__main__":
    print(f"Median difference from the Siemens ADC map: {siemens_adc_error(DATA):.2g} mm²/s")
    print("Breast enhancement fraction:", breast_enhancement(DATA))
    phantoms()
