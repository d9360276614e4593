"""The public liver CTs, as volumes."""

from collections.abc import Iterator

import SimpleITK as sitk

from pipelines.imaging import Volume
from testbed import DATA
from testbed.itk import from_image

LIVER, LESION = 1, 2
"""The experts' labels."""
PHASES = {
    **dict.fromkeys(("HCC_007_19980314_plain", "HCC_009_19980320_plain"), "non-enhanced"),
    **dict.fromkeys(
        (
            "HCC_002_19970926_contrast1",
            "HCC_007_19971227_contrast1",
            "HCC_009_19980215_contrast2",
            "HCC_009_19980320_contrast1",
            "HCC_015_19981101_contrast2",
        ),
        "arterial",
    ),
    **dict.fromkeys(
        (
            "CRLM-CT-1004_19941122_contrast1",
            "CRLM-CT-1006_19940417_contrast1",
            "HCC_002_19970926_contrast2",
            "HCC_006_19990806_contrast1",
            "HCC_007_19971227_contrast2",
            "HCC_009_19980215_contrast1",
            "HCC_009_19980320_contrast2",
            "HCC_015_19981101_contrast1",
        ),
        "portal venous",
    ),
}
"""Of the scans in `liver-unlabelled`, model-labelled from their images."""


def read_volume(name: str) -> Volume:
    """A NIfTI file of the public data, without its ending."""
    return from_image(sitk.ReadImage(DATA / f"{name}.nii.gz"))


def expert_labelled() -> Iterator[tuple[str, Volume, Volume]]:
    """Five scans of four people from LiTS, with labels. No weights or pictures may come of them."""
    for path in sorted(DATA.glob("liver-lesions/*_image.nii.gz")):
        name = path.name.removesuffix("_image.nii.gz")
        yield name, *(read_volume(f"liver-lesions/{name}_{part}") for part in ("image", "labels"))
