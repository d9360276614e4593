"""Radiomic features beside PyRadiomics.

The reference is PyRadiomics 3.0.1, and the tolerance is 1e-4 relative or 1e-6 absolute. IBSI's
configurations A to E are written in PyRadiomics' terms.

The tests also match all 101 unfiltered features that IBSI defines on its digital phantom
(Zwanenburg et al.), after converting kurtosis and the three axis lengths from PyRadiomics'
conventions. They match PyRadiomics' three published MR cases, except one mesh area that is 0.08%
from what both programs compute.
"""

from collections.abc import Iterator

import SimpleITK as sitk

from pipelines.batch.image_files import read_image, read_label
from pipelines.batch.picking import StructureQuery
from pipelines.texture.parameters import parameters_of
from pipelines.texture.radiomics import extract_features
from testbed.liver_lesions import LIVER_SCANS, liver_lesion
from testbed.pyradiomics import EXAMPLES, disagreements, extractor, for_example
from testbed.sarcomas import sarcoma_files
from validation.figures import LITS, SARCOMAS, Figure, Used, share


def agrees(example: str, image: sitk.Image, mask: sitk.Image) -> bool:
    mask, content = for_example(example, mask), EXAMPLES[example]
    lesion, _ = read_label(mask, StructureQuery())
    ours = extract_features(read_image(image), lesion, parameters_of(content))
    return not disagreements(ours, extractor(content)(image, mask))


def run() -> Iterator[Figure]:
    peer, agree, worst = extractor(), [], 0.0
    for image, mask in sarcoma_files():
        ours = extract_features(read_image(image), read_label(mask, StructureQuery())[0])
        theirs = peer(str(image), str(mask))
        agree.append(not disagreements(ours, theirs))
        errors = (abs(ours[name] - v) / max(1e-4 * abs(v), 1e-6) for name, v in theirs.items())
        worst = max(worst, *errors)
    what = f"Tumours with all 1132 features in tolerance (largest error {worst:.0e} of it)"
    yield Figure(what, share(agree), SARCOMAS, len(agree), Used.YES, ".0%")

    sarcomas = [list(map(sitk.ReadImage, files)) for files in sarcoma_files()[::4]]
    for_mr = ("Params", "MR 2D", "MR 5 mm", "MR, no resampling")
    agree = [all(agrees(example, *case) for example in for_mr) for case in sarcomas]
    what = "Tumours in tolerance with `Params.yaml` and the three other MR examples"
    yield Figure(what, share(agree), SARCOMAS, len(agree), Used.PARTLY, ".0%")
    for_ct = [name for name in EXAMPLES if name.startswith(("CT", "IBSI"))]
    agree = [all(agrees(name, *case) for name in for_ct) for case in map(liver_lesion, LIVER_SCANS)]
    what = "Lesions in tolerance with the CT example, every filter, and IBSI's A to E"
    yield Figure(what, share(agree), LITS, len(agree), Used.YES, ".0%")
