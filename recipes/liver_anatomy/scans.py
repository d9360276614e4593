"""The labelled scans to train on: eight patients, whose licences allow shipping the weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from pipelines.arrays import Values
from pipelines.imaging import read_study
from recipes.liver_anatomy import labels
from testbed import DATA

_OF_TOTALSEGMENTATOR = {5: "liver", 1: "spleen", 52: "aorta", 4: "gallbladder"}
_SLICES_BELOW_LIVER = {"HCC_009_19980320_contrast2": 13, "HCC_009_dicom_plain": 2}
"""The outlined scan ends at the liver's tip, which registration then prolongs."""


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """Arrays run from foot to head, front to back and right to left."""

    name: str
    patient: str
    hu: Values
    organs: Any
    spacing_mm: tuple[float, ...]


def labelled_scans(work: Path) -> Iterator[LabelledScan]:
    """The outlined scan of each patient, then the others, with its labels carried over to them."""
    images = {
        path.name.removesuffix(".nii.gz"): sitk.ReadImage(path, sitk.sitkFloat32)
        for path in sorted(DATA.glob("liver-unlabelled/*.nii.gz"))
    }
    for patient in ("HCC_007", "HCC_009"):
        images[f"{patient}_dicom_plain"] = _halved(DATA / "liver-ct" / patient)
    for outlined, outlines in labels.rough_outlines().items():
        patient = outlined.rsplit("_", 2)[0]
        others = [name for name in images if name.startswith(patient) and name != outlined]
        for name in (outlined, *others):
            hu, kept = sitk.GetArrayFromImage(images[name]), work / f"{name}.npy"
            if name == outlined and not kept.exists():
                np.save(kept, labels.refined(hu, outlines, work / f"{name}.pt"))
            elif not kept.exists():
                organs = np.load(work / f"{outlined}.npy")
                np.save(kept, _carried_over(organs, images[outlined], images[name]))
            organs = np.load(kept)
            below = organs[: _SLICES_BELOW_LIVER.get(name, 0)]
            below[below == labels.ORGANS["liver"]] = 0
            organs[ndimage.binary_opening(hu < -45, np.ones((1, 2, 2)))] = 0
            yield LabelledScan(name, patient, hu, organs, images[name].GetSpacing()[::-1])
    yield _totalsegmentator_example()


def _halved(folder: Path) -> Any:
    volume = read_study([folder]).stacks[0].load()
    image = sitk.GetImageFromArray(volume.values.clip(-1024))
    image.SetSpacing(volume.grid.spacing_mm[::-1])
    return sitk.BinShrink(image, (2, 2, 1))


def _totalsegmentator_example() -> LabelledScan:
    hu, found = (
        sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(DATA / "abdomen-ct" / name), "LPS"))
        for name in ("example_ct_sm.nii.gz", "example_seg.nii.gz")
    )
    organs = sum((found == n) * labels.ORGANS[name] for n, name in _OF_TOTALSEGMENTATOR.items())
    name = "example"
    return LabelledScan(name, name, np.float32(hu), np.uint8(organs), (3.0, 3.0, 3.0))


def _carried_over(organs: Any, source: Any, target: Any) -> Any:
    """By demons, on the borders between air, fat and soft tissue, which contrast does not move."""
    fixed, moving = (
        sitk.Clamp(one, lowerBound=-110, upperBound=35)
        + 0.1 * sitk.Clamp(one, lowerBound=-900, upperBound=-110)
        for one in (target, source)
    )
    start = _shift(fixed, moving)
    placed = sitk.Resample(moving, fixed, start, useNearestNeighborExtrapolator=True)
    field = None
    for shrink, rounds in ((6, 60), (3, 50), (2, 20)):
        factors = (shrink, shrink, 1 + (shrink > 3 and fixed.GetSpacing()[2] < 6))
        pair = [sitk.BinShrink(one, factors) for one in (fixed, placed)]
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(rounds)
        demons.SetStandardDeviations((1.5, 1.5, 1.0))
        if field is not None:
            pair.append(sitk.Resample(field, pair[0], useNearestNeighborExtrapolator=True))
        field = demons.Execute(*pair)
    field = sitk.Resample(field, fixed, useNearestNeighborExtrapolator=True)
    transform = sitk.CompositeTransform([start, sitk.DisplacementFieldTransform(field)])
    shares = []
    for organ in range(len(labels.ORGANS) + 1):
        share = sitk.GetImageFromArray(np.float32(organs == organ))
        share.CopyInformation(source)
        moved = sitk.Resample(share, fixed, transform, useNearestNeighborExtrapolator=True)
        shares.append(sitk.GetArrayFromImage(moved))
    return np.uint8(np.argmax(shares, axis=0))


def _shift(fixed: Any, moving: Any) -> Any:
    """Centres the two bodies, and tries every level."""
    centre = sitk.CenteredTransformInitializerFilter.MOMENTS
    fixed, moving = (sitk.BinShrink(one, (4, 4, 1)) for one in (fixed, moving))
    bodies = (sitk.Cast(one > -150, sitk.sitkFloat32) for one in (fixed, moving))
    centred = sitk.CenteredTransformInitializer(*bodies, sitk.Euler3DTransform(), centre)

    def misfit(shift: Any) -> float:
        moved = sitk.Resample(moving, fixed, shift, sitk.sitkLinear, np.nan)
        return float(np.nanmean(np.abs(sitk.GetArrayFromImage(moved - fixed))))

    shifts = (np.add(centred.GetTranslation(), (0, 0, rise)) for rise in range(-50, 51, 5))
    return min((sitk.TranslationTransform(3, shift) for shift in shifts), key=misfit)
