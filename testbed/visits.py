"""Real volumes as one patient's DICOM studies, each with its outlines or marks."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from scipy import ndimage

from pipelines.imaging import Kind, Mask, Study, Volume, read_study, resample_mask
from pipelines.phantoms import Image, PhantomStudy, Series
from pipelines.phantoms.annotations import write_presentation_state, write_seg
from pipelines.regions import Mark
from testbed.livers import LESION, read_volume

BEFORE, AFTER = datetime(2025, 7, 1, 9), datetime(2026, 1, 15, 9)
D_PAIRS = {0: 0, 1: 1, 2: 2, 3: 3, 4: 4, 5: 6}
"""Which lesion of `D_06` each of `D_08` is. Model-labelled, by place and size."""


def liver_scan(name: str) -> tuple[Volume, list[Mask]]:
    """One of the labelled liver scans, such as `D_06`, with a mask for each lesion."""
    volume, labels = (read_volume(f"liver-lesions/{name}_{kind}") for kind in ("image", "labels"))
    parts, _ = ndimage.label(labels.values == LESION, np.ones((3, 3, 3)))
    boxes = enumerate(ndimage.find_objects(parts), 1)
    return volume, [
        Mask.of(parts[box] == n, volume.grid, tuple(side.start for side in box)) for n, box in boxes
    ]


def write_visit(
    folder: Path,
    images: Sequence[Image],
    *,
    started: datetime = AFTER,
    outlines: Sequence[Mask] = (),
    marks: Sequence[Mark] = (),
    patient_id: str = "PUBLIC-1",
) -> Study:
    """Write a study without the phantom marker. Outlines and marks go on the first image."""
    on_ct = images[0].kind is Kind.CT
    series = [
        Series([image], contrast=on_ct, attributes={"SoftwareVersions": "1"}) for image in images
    ]
    visit = PhantomStudy(
        patient_id, started=started, body_part="LIVER" * on_ct, description="Visit"
    )
    stack = min(visit.write(folder, series).stacks, key=lambda one: one.series_number)
    if outlines:
        masks = {f"Lesion {n}": resample_mask(one, stack.grid) for n, one in enumerate(outlines, 1)}
        write_seg(folder / "outlines.dcm", stack, masks)
    if marks:
        write_presentation_state(folder / "marks.dcm", stack, marks)
    return read_study([folder])
