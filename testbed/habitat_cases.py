"""Habitat studies built on real images. No public study has the series, so the rest is made up."""

from dataclasses import dataclass, field, replace

import numpy as np
import SimpleITK as sitk
from pydicom import dcmread
from pydicom.uid import generate_uid
from scipy import ndimage

from pipelines.batch.dicom_cases import load_outlined_series
from pipelines.batch.picking import StructureQuery
from pipelines.contract import NoPrior, Prior, Request, with_fitting_model
from pipelines.habitat.phantom import BASELINE, FOLLOW_UP
from pipelines.habitat.pipeline import Habitat
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging import Grid, Kind, Mask, Volume, read_study, resample
from pipelines.phantoms import (
    Image,
    PhantomStudy,
    Series,
    ellipsoid,
    positions_mm,
    with_rician_noise,
    write_rtstruct,
)

B_VALUES = 50, 800
_IDENTITY = (
    "PatientID PatientName PatientBirthDate PatientSex StudyInstanceUID StudyDate StudyTime "
    "FrameOfReferenceUID AccessionNumber"
)


def findings(study, earlier=None):
    prior = Prior(earlier) if earlier else NoPrior("None was found.")
    request = Request(study, HabitatSettings(), prior=prior)
    return Habitat().run(with_fitting_model(Habitat(), request), Habitat().select(request).inputs)


def measured(found, key="share_percent"):
    """One measurement of each region that has it, by label."""
    return {r.label: m.value for r in found.regions for m in r.measurements if m.key == key}


def called(found):
    """The habitats whose share is said to have changed, and which way."""
    verdicts = {r.label: e.value.meaning for r in found.regions for e in r.evaluations}
    return {label: way for label, way in verdicts.items() if way != "within doubt"}


def _outlined(folder, reference_number, mask):
    study = read_study([folder])
    stack = next(one for one in study.stacks if one.series_number == reference_number)
    path = write_rtstruct(folder / "outline.dcm", stack, {"GTV": replace(mask, grid=stack.grid)})
    return read_study([*(one.path for one in study.instances), path])


def _diffusion(signal, adc_mm2_s, grid, sigma, random):
    decayed = (np.float32(signal * np.exp(-b * adc_mm2_s)) for b in B_VALUES)
    volumes = (Volume(with_rician_noise(values, sigma, random), grid) for values in decayed)
    return [Image(one, Kind.DWI, b_value=b) for one, b in zip(volumes, B_VALUES, strict=True)]


def _dixon(water, fat, grid):
    return [
        Image(Volume(np.float32(values), grid), kind)
        for values, kind in ((water, Kind.WATER), (fat, Kind.FAT))
    ]


def breast(data, folder, numbers=(2, 2, 2), *, dixon=True, timed=True, gain=1.0):
    """The real phases in the series `numbers`, None leaving one out, and an outline of the cancer.

    Diffusion and Dixon are synthetic. `gain` multiplies the phases after contrast.
    """
    folder.mkdir(parents=True)
    stacks = read_study([data / "contrast-breast" / "dicom"]).stacks
    for phase, (stack, number) in enumerate(zip(stacks, numbers, strict=True)):
        for instance in stack.instances if number else ():
            image = dcmread(instance.path)
            image.SeriesNumber = number
            image.SeriesInstanceUID = generate_uid(entropy_srcs=[str(number)])
            if not timed:
                for keyword in ("ContentTime", "AcquisitionTime", "SeriesTime", "TriggerTime"):
                    image.pop(keyword, None)
            if phase and gain != 1:
                image.PixelData = np.rint(image.pixel_array * gain).astype("<i2").tobytes()
            image.save_as(folder / instance.path.name)
    grid = stacks[0].grid
    pre, post = (ndimage.gaussian_filter(one.load().values, (0, 1, 1)) for one in stacks[:2])
    pieces, _ = ndimage.label(ndimage.binary_opening((post > 1.7 * pre) & (post > 80)))
    cancer = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    lean, body = np.clip((pre - 18) / 22, 0.08, 0.96), ndimage.gaussian_filter(pre, 1) > 8
    lean[cancer] = 0.96
    adc = np.where(cancer, 1e-3, 1.6e-3)
    made = [_diffusion(600 * lean * body, adc, grid, 8, np.random.default_rng(0))]
    made += [_dixon(500 * lean * body, 500 * (1 - lean) * body, grid)] * dixon
    header = stacks[0].instances[0].header()
    identity = {keyword: header.get(keyword) for keyword in _IDENTITY.split()}
    for number, images in enumerate(made, 20):
        PhantomStudy("BREAST").write_series(folder, Series(images, attributes=identity), number)
    return _outlined(folder, next(filter(None, numbers[1:])), Mask.of(cancer, grid))


@dataclass(frozen=True, kw_only=True)
class Calves:
    """A tumour set into the real Dixon images of two calves, with T1 and diffusion made from them.

    Its enhancement fraction rises steadily from front to back, so any gain moves the shares.
    """

    later: bool = False
    enhancement: tuple[float, float] = (-0.05, 0.43)
    adc_mm2_s: float = 1.0e-3
    fat_fraction: float = 0.04
    right: bool = True
    swap: str = ""
    """`leg`, `other leg`, `both`, `half` of the tumour's leg, its upper `slices`, or `tumour`."""
    blood: str = ""
    """Its non-enhancing front is `bright` before contrast, or `silent` on diffusion."""
    gain: float = 1.0
    gain_spares_noise: bool = False
    blank_air: bool = False
    normal_rise: float = 0.14
    """How much muscle enhances. Fat does so by 0.11 less."""
    dose: float = 1.0
    injection: dict = field(default_factory=dict)
    without: str = ""
    """`diffusion`, `dixon` or `contrast`; or `t1`, where Dixon water is repeated instead."""
    scanner_adc: bool = False
    seed: int = 0

    def write(self, data, folder):
        water, fat = (
            sitk.GetArrayFromImage(sitk.ReadImage(data / "legs" / f"calves_{name}.nii.gz"))[
                3:21, 88:208, 52:272
            ].astype(np.float32)
            for name in ("water", "fat")
        )
        grid = Grid.axial(water.shape, (6, 1.5, 1.5))
        random = np.random.default_rng([self.seed, self.later])
        centre = np.array([88 if self.right else 243, 66, 51])
        share = ellipsoid(grid, centre, (24, 22, 32))
        x, y, z = positions_mm(grid) - centre.reshape(3, 1, 1, 1)
        muscle = np.median(water[water > fat + 100])
        clot = share * (y < -6)

        def implanted(around, value):
            return np.float32(around + share * (value - around))

        fraction = implanted(fat / np.maximum(water + fat, 1), self.fat_fraction)
        vessels = (water > 1.3 * muscle) * (1 - share)
        water = implanted(water, 1.1 * muscle * (1 - self.fat_fraction))
        fat = implanted(fat, 1.1 * muscle * self.fat_fraction)
        signal = water * implanted(np.full_like(water, 0.7), 1.6)
        signal *= 1 - 0.98 * clot * (self.blood == "silent")
        water *= 1 + 0.9 * clot * (self.blood == "bright")
        ef = np.interp(y, (-22, 22), self.enhancement)
        rise = implanted(self.normal_rise - 0.11 * fraction + vessels, (1 + ef) / (1 - ef) - 1)
        rise *= self.dose
        leg = np.abs(x) < 76
        swapped = {
            "": False,
            "leg": leg,
            "other leg": ~leg,
            "both": True,
            "half": leg & (y > 6),
            "slices": z > 8,
            "tumour": share > 0.5,
        }[self.swap]

        def dixon(own):
            return _dixon(np.where(swapped, fat, own), np.where(swapped, own, fat), grid)

        def t1(values, gain):
            inner = gain if self.gain_spares_noise else 1
            noisy = with_rician_noise(np.float32(values * inner), 0.025 * muscle, random)
            noisy *= gain / inner * ((water + fat > 0) | (not self.blank_air))
            return [Image(Volume(np.float32(noisy), grid), Kind.T1, fat_suppressed=True)]

        adc = implanted(1.45e-3 * (1 - fraction), self.adc_mm2_s)
        suppressed, given = water + 0.08 * fat, {"contrast": True, "attributes": self.injection}
        series = {
            "diffusion": [Series(_diffusion(signal, adc, grid, 0.02 * muscle, random))],
            "dixon": [Series(dixon(water))],
            "contrast": [
                Series(t1(suppressed, 1), description="T1 FS pre"),
                Series(t1(suppressed * (1 + rise), self.gain), description="T1 FS post", **given),
            ],
        }
        if self.scanner_adc:
            series["diffusion"] = [Series([Image(Volume(adc * (water > 0), grid), Kind.ADC)])]
        if self.without == "t1":
            series["contrast"] = [Series(dixon(water * (1 + rise)), **given)]
        kept = [one for name, group in series.items() if name != self.without for one in group]
        study = PhantomStudy("CALVES", started=FOLLOW_UP if self.later else BASELINE)
        study.write(folder, kept)
        return _outlined(folder, 2, Mask.of(share > 0.5, grid))


def thigh(data, folder):
    """A real sarcoma with no Dixon. Its T1 is the pre-contrast scan and its T2 gives the diffusion.

    Its brightest third on T2 is made fluid, and the rest enhances.
    """
    study = read_study([data / "sarcoma-thigh"])
    t2, t1 = study.stacks
    pre = t1.load()
    drawn = data / "sarcoma-thigh" / "MR_T1"
    _, mask, *_ = load_outlined_series(drawn, drawn, StructureQuery(segment="GTV_Mass"))
    halved = (slice(None), slice(None, None, 2), slice(None, None, 2))
    pre, inside = pre.cropped(halved), mask.full()[halved]
    grid, signal = pre.grid, resample(t2.load(), pre.grid).values
    smooth = ndimage.gaussian_filter(signal, (0.5, 4, 4))
    fluid = inside & (smooth > np.quantile(smooth[inside], 2 / 3))
    adc = np.select([fluid, inside], [2.4e-3, 1.1e-3], 1.4e-3)
    body = ndimage.gaussian_filter(pre.values, (0, 2, 2)) > 0.3 * np.median(pre.values[inside])
    post = np.float32(pre.values * np.select([fluid, inside, body], [1, 2, 1.08], 1))
    sigma = 0.015 * np.median(signal[inside])
    series = [
        Series(_diffusion(signal, adc, grid, sigma, np.random.default_rng(0))),
        Series([Image(pre, Kind.T1)]),
        Series([Image(Volume(post, grid), Kind.T1)], contrast=True),
    ]
    PhantomStudy("THIGH").write(folder, series)
    return _outlined(folder, 2, Mask.of(inside, grid))
