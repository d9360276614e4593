"""Liver: outline, attenuation and phase.

No weights come from the five LiTS scans, but the limits for doubt were set with them in view. The
reference attenuation is the experts' parenchyma at least 4 mm from its border. The other liver CTs
trained the network, and their phases are model-labelled. No held-out non-enhanced scan or expert
outline of another organ was available. In the phantom rows, the LiTS scans are altered (thicker,
coronal, tilted, noisy, fatty or longer) or made unfit (halved, mirrored, turned, offset or
cropped).
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags
from pipelines.imaging import Grid, Volume, resample
from pipelines.liver.anatomy.axial import averaged_onto, axial_grid, corners_mm
from pipelines.liver.anatomy.network import Organ
from pipelines.liver.anatomy.survey import Survey
from pipelines.liver.method.alignment import LiverAlignment, overlap_of
from pipelines.liver.method.parenchyma import Parenchyma, aorta_hu, spleen_hu
from pipelines.liver.method.phase import Phase, phase_by_image
from testbed.livers import LIVER, PHASES, expert_labelled, read_volume
from validation.figures import LITS, DataSet, Figure, Used, median, share, single

ALTERED = DataSet("LiTS, altered", is_phantom=True)
TRAINED_ON = DataSet(
    "Liver CTs",
    "TCIA HCC-TACE-Seg (Moawad et al.) and Colorectal-Liver-Metastases (Simpson et al.). CC BY 4.0",
)


def run() -> Iterator[Figure]:
    by_person, altered, refused, enhanced = defaultdict(list), [], [], []
    for name, volume, labels in expert_labelled():
        survey, plain = Survey.of(volume), labels.values == LIVER
        found, truth = survey.mask_of(Organ.LIVER).full(), labels.values > 0
        mean_hu = _parenchyma(survey).mean_hu
        inner = ndimage.minimum_filter(plain, (3, 11, 11))
        errors_hu = [abs(mean_hu - volume.values[one].mean()) for one in (inner, plain)]
        volume_error = abs(found.sum() / truth.sum() - 1)
        by_person[name[0]].append((_dice(found, truth), volume_error, *errors_hu))
        enhanced.append(_phase(survey) in (Phase.PORTAL, Phase.ENHANCED))
        altered += [_dice_on(one, labels) for one in _altered(volume, truth)]
        refused += [not _gives_volume(Survey.of(one)) for one in _unfit(volume)]
    people = len(by_person)
    dice, *errors = np.array([np.mean(rows, axis=0) for rows in by_person.values()]).T
    yield Figure("Liver Dice, median (target 0.92)", median(dice), LITS, people, Used.YES, ".3f")
    yield Figure("Liver Dice, worst", single(dice.min()), LITS, people, Used.YES, ".3f")
    yield Figure("Volume error, worst", single(errors[0].max()), LITS, people, Used.YES, ".1%")
    rows = (
        ("Volume error, median", ".1%"),
        ("Attenuation error, median HU (target 3)", ".1f"),
        ("The same against parenchyma with its border", ".1f"),
    )
    for (what, spec), values in zip(rows, errors, strict=True):
        yield Figure(what, median(values), LITS, people, Used.YES, spec)
    what = f"Called enhanced and not arterial, of {len(enhanced)} scans"
    yield Figure(what, share(enhanced), LITS, people, Used.YES, ".0%")
    what = f"Liver Dice of {len(altered)} altered scans, worst"
    yield Figure(what, single(min(altered)), ALTERED, people, Used.YES)
    what = f"No volume given, of {len(refused)} unfit scans"
    yield Figure(what, share(refused), ALTERED, people, Used.YES, ".0%")
    yield from _phases()


def _phases() -> Iterator[Figure]:
    surveys = {name: Survey.of(read_volume(f"liver-unlabelled/{name}")) for name in PHASES}
    right = [_phase(survey) == PHASES[name] for name, survey in surveys.items()]
    patients = len({name.rsplit("_", 2)[0] for name in PHASES})
    what = f"Phase named rightly with no headers, of {len(right)} scans"
    yield Figure(what, share(right), TRAINED_ON, patients, Used.YES, ".0%")
    names = [name for name in surveys if name.endswith("2")]
    pairs = [(surveys[name], surveys[f"{name[:-1]}1"]) for name in names]
    before = np.median([overlap_of(*pair, np.eye(4)) for pair in pairs])
    after = median([LiverAlignment.of(*pair).overlap for pair in pairs])
    what = f"Liver Dice between two phases after registration, median (before {before:.2f})"
    yield Figure(what, after, TRAINED_ON, len({name[:7] for name in names}), Used.YES)


def _parenchyma(survey: Survey) -> Parenchyma:
    parenchyma = Parenchyma.of(survey)
    assert parenchyma and not survey.why_no_liver
    return parenchyma


def _phase(survey: Survey) -> Phase:
    return phase_by_image(aorta_hu(survey), _parenchyma(survey).mean_hu, spleen_hu(survey))


def _gives_volume(survey: Survey) -> bool:
    return not survey.why_no_liver and survey.has_sure_border and not survey.is_cut_off


def _dice(found: Flags, truth: Flags) -> float:
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))


def _dice_on(volume: Volume, labels: Volume) -> float:
    survey = Survey.of(volume)
    truth = resample(labels, survey.grid, nearest=True).values > 0
    return 0.0 if survey.why_no_liver else _dice(survey.liver, truth)


def _altered(volume: Volume, liver: Flags) -> Iterator[Volume]:
    ends_mm = corners_mm(volume.grid)
    yield averaged_onto(volume, axial_grid(ends_mm, (10, 1.5, 1.5)))
    fine = axial_grid(ends_mm, (3, 3, 1.5))
    slices, rows, columns = fine.shape
    steps_mm = [(0, 3, 0), (0, 0, -3), (1.5, 0, 0)]
    coronal = Grid.from_steps((rows, slices, columns), steps_mm, fine.origins_mm[-1])
    yield resample(volume, coronal, outside=-1000)
    steps_mm = [(0, 0, 3), (0, 2.9, 0.78), (1.5, 0, 0)]
    tilted = Grid.from_steps(
        (slices + 30, rows, columns), steps_mm, fine.origins_mm[0] - (0, 0, 90)
    )
    yield resample(volume, tilted, outside=-1000)
    noise = np.random.default_rng(0).standard_normal(volume.values.shape, np.float32)
    yield replace(volume, values=volume.values + 60 * noise)
    yield replace(volume, values=volume.values - np.float32(60) * (liver & (volume.values > 40)))
    # Above and below come slices made of the left flank and its mirror image.
    coarse = averaged_onto(volume, axial_grid(ends_mm, (5, 2.5, 2.5)))
    flank = coarse.values[:1].copy()
    flank[..., : flank.shape[2] // 2] = flank[..., : -1 - flank.shape[2] // 2 : -1]
    more = np.repeat(flank, 80, axis=0)
    values = np.concatenate([more, coarse.values, more])
    yield Volume(
        values, Grid.axial(values.shape, (5, 2.5, 2.5), coarse.grid.origins_mm[0] - (0, 0, 400))
    )


def _unfit(volume: Volume) -> Iterator[Volume]:
    coarse = averaged_onto(volume, axial_grid(corners_mm(volume.grid), (5, 2.5, 2.5)))
    values, (slices, _, columns) = coarse.values, coarse.grid.shape
    yield coarse.cropped(np.s_[slices // 2 :, :, :])
    yield coarse.cropped(np.s_[:, :, 2 * columns // 3 :])
    for changed in (values[..., ::-1], values[:, ::-1, ::-1], values[::-1, :, ::-1], values + 1024):
        yield replace(coarse, values=changed)
