"""Radiomic features beside PyRadiomics.

The reference is PyRadiomics 3.0.1, and the tolerance is 1e-4 relative or 1e-6 absolute.

`pytest tests/texture` checks two more references. All 96 unfiltered features that IBSI also defines
match its digital phantom (Zwanenburg et al.), once four are converted from PyRadiomics'
conventions: kurtosis is IBSI's plus 3, and the three axis lengths use a covariance divided by N,
not N − 1. The unfiltered features and four texture matrices of PyRadiomics' three published MR
cases match, except the mesh of `brain1`, whose published area is 0.08% from what both programs
compute.
"""

from collections.abc import Iterator

from pipelines.batch.image_files import read_image, read_label
from pipelines.batch.picking import StructureQuery
from pipelines.texture.radiomics import extract_features
from testbed.pyradiomics import disagreements, extractor
from testbed.sarcomas import sarcoma_files
from validation.figures import SARCOMAS, Figure, Used, share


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
