"""`python -m benchmarks.radiomics_accuracy` gives the figures in docs/radiomics.md."""

import SimpleITK as sitk

from benchmarks.harness import DATA
from benchmarks.radiomics import sarcoma, thigh
from pipelines.batch.image_files import read_image, read_label
from pipelines.batch.picking import StructureQuery
from pipelines.texture.radiomics import extract_features
from testbed.pyradiomics import disagreements, extractor, usual_n4
from testbed.shading import corrected, residual, shaded


def agreement() -> None:
    peer = extractor()
    print("| Case | Features that agree | Largest error / tolerance |\n|---|---|---|")
    for image in sorted(DATA.glob("sarcoma-t1/nifti/*_image.nii.gz")):
        mask = image.with_name(image.name.replace("image", "mask"))
        ours = extract_features(read_image(image), read_label(mask, StructureQuery())[0])
        theirs = peer(str(image), str(mask))
        worst = max(abs(ours[k] - v) / max(1e-4 * abs(v), 1e-6) for k, v in theirs.items())
        agreeing = len(theirs) - len(disagreements(ours, theirs))
        print(f"| {image.name[:7]} | {agreeing} | {worst:.1e} |", flush=True)


def bias_correction() -> None:
    """None of these images or fields took part in choosing our settings."""
    images = {
        "thigh": thigh()[0],
        "brain2": sitk.ReadImage(DATA / "pyradiomics-baseline/brain2_image.nrrd"),
        "breast1": sitk.ReadImage(DATA / "pyradiomics-baseline/breast1_image.nrrd"),
        **{f"STS_{n}": sitk.ReadImage(sarcoma(n)[0]) for n in ("004", "012", "034", "040")},
    }
    print("\n| Image | Imposed | Against the original: coread, SimpleITK ", end="")
    print("| Against its own correction: coread, SimpleITK |\n|---|---|---|---|")
    for seed, (name, image) in enumerate(images.items(), start=100):
        given = shaded(image, seed)
        pairs = [(correct(given), correct(image)) for correct in (corrected, usual_n4)]
        original = ", ".join(f"{residual(after, image):.3f}" for after, _ in pairs)
        own = ", ".join(f"{residual(*pair):.3f}" for pair in pairs)
        print(f"| {name} | {residual(given, image):.3f} | {original} | {own} |", flush=True)


if __name__ == "__main__":
    agreement()
    bias_correction()
