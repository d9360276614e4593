"""Habitat phantoms beside their truth, and the maps of the public data."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter

from pipelines.habitat.analysis import analyse
from pipelines.habitat.anatomy import TissueEllipsoid
from pipelines.habitat.method.maps import enhancement_fraction, fit_adc
from pipelines.habitat.method.unreadable import NoiseFloor, prevailing
from pipelines.habitat.model import NaiveBayes, shipped_model
from pipelines.habitat.phantom import write_outlined
from pipelines.habitat.phases import contrast_pair
from pipelines.habitat.selection import select_visit
from pipelines.habitat.series import b_value_set
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import PhantomStudy


class Case:
    def __init__(self, folder, anatomy, protocol, *, seed=0, patient="PHANTOM", **visit):
        self.folder, self.anatomy = folder, anatomy
        write_outlined(folder, PhantomStudy(patient, **visit), anatomy, protocol, seed=seed)
        (self.study,) = read_studies([folder])

    def tumour(self, **options):
        settings = HabitatSettings(**options)
        visit = select_visit(self.study, settings)
        return analyse(visit, NaiveBayes.of(shipped_model()), settings).tumours[0]

    def habitats(self, **options):
        return {one.label: part for one, part in self.tumour(**options).division.habitats.items()}

    def volume_errors(self, habitats):
        """As a share of the true volume, for the habitats that the phantom has."""
        truth = self.anatomy.volumes_ml()
        return {k: habitats[k].mask.volume_ml / ml - 1 for k, ml in truth.items() if ml}

    def share_wrong(self, habitats):
        masks = np.array([part.mask.full() for part in habitats.values()])
        shares = self.anatomy.habitat_shares(habitats["fat"].mask.grid)
        inside = masks.any(axis=0)
        truth = np.argmax([share[inside] for share in shares.values()], axis=0)
        return float(np.mean(masks[:, inside].argmax(axis=0) != truth))


def layered(anatomy, rim_mm):
    """An enhancing rim, then 9 mm that do not enhance, around a necrotic core."""
    whole = anatomy.tumour[0]
    layers = (("non-enhancing", rim_mm), ("necrotic", rim_mm + 9))
    shapes = (
        TissueEllipsoid(name, whole.centre_mm, whole.radii_mm - depth) for name, depth in layers
    )
    return replace(anatomy, tumour=(whole, *shapes))


def siemens_adc_error(data):
    """The median difference in mm²/s, over the voxels that the scanner fitted."""
    stacks = read_studies([data / "diffusion" / "siemens-enhanced"])[0].stacks
    lowest = next(s for s in stacks if s.series_number == 10 and s.b_value == 0)
    used = b_value_set(lowest, stacks)
    ours = fit_adc([s.load().values for s in used], [s.b_value for s in used])
    theirs = next(s for s in stacks if s.kind is Kind.ADC).load().values
    return float(np.median(np.abs(ours - theirs)[theirs > 0]))


def hidden_shares(data, name):
    """Of a real diffusion scan: the bright voxels whose ADC is kept, and the air's that is not."""
    stacks = read_studies([data / "diffusion" / name])[0].stacks
    used = b_value_set(stacks[0], stacks)
    images, b_values = [s.load().values for s in used], [s.b_value for s in used]
    floor = NoiseFloor.of(images[0], images[-1], b_values[-1] - b_values[0])
    hidden = prevailing(floor.hides(images, fit_adc(images, b_values)), (3, 3))
    level = uniform_filter(images[0], (1, 5, 5)) / np.quantile(images[0], 0.98)
    return float(1 - hidden[level > 0.3].mean()), float(hidden[level < 0.005].mean())


def breast_enhancement(data):
    """The median and the 99th percentile within the tissue."""
    stacks = read_studies([data / "contrast-breast"])[0].stacks
    (pre, post), _ = contrast_pair(stacks, dict.fromkeys(stacks, 1.0), 240)
    before = pre.load().values
    fraction = enhancement_fraction(before, post.load().values)
    return np.quantile(fraction[before > 0.3 * np.quantile(before, 0.98)], [0.5, 0.99]).round(3)
