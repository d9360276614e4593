"""One lesion from each person of the public liver CTs."""

import numpy as np
import SimpleITK as sitk

from testbed import DATA

LIVER_SCANS = ("A_03", "B_04", "C_05", "D_06")


def liver_lesion(scan: str) -> tuple[sitk.Image, sitk.Image]:
    """The scan, and a mask of the median one by size of its lesions of 100 voxels or more."""
    image, labels = (
        sitk.ReadImage(DATA / f"liver-lesions/{scan}_{kind}.nii.gz") for kind in ("image", "labels")
    )
    by_size = sitk.RelabelComponent(sitk.ConnectedComponent(labels == 2), 100)
    return image, by_size == (int(np.max(sitk.GetArrayViewFromImage(by_size))) + 1) // 2
