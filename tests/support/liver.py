"""Liver studies, and the pipeline's answer to them."""

from dataclasses import replace

import numpy as np

from pipelines.contract import Ready, Request, with_fitting_model
from pipelines.errors import InputError
from pipelines.imaging.reading import read_study
from pipelines.imaging.study import Kind
from pipelines.liver.phantom import ct_noise
from pipelines.liver.pipeline import Liver, LiverSettings
from pipelines.phantoms.annotations import write_presentation_state, write_rtstruct
from pipelines.phantoms.encoding import Image, PhantomStudy, Series


def answer(*paths, asked=True, model=None, patient=False):
    """The `findings.json` entry, or the reason for declining."""
    study = read_study(paths)
    study = replace(study, is_phantom=False) if patient else study
    request = Request(study, LiverSettings(), asked=asked, model=model)
    selected = Liver().select(request)
    if not isinstance(selected, Ready):
        return selected.reason
    try:
        return Liver().run(with_fitting_model(Liver(), request), selected.inputs).as_json()
    except InputError as error:
        return str(error)


def write_scans(folder, *volumes, descriptions=(), body_part="", outlines=None, marks=(), on=0):
    """Series that say nothing of contrast unless described. `on` is the one drawn on."""
    names = descriptions or ["Routine"] * len(volumes)
    series = [
        Series([Image(volume, Kind.CT)], description=name)
        for volume, name in zip(volumes, names, strict=True)
    ]
    study = PhantomStudy("PHANTOM-LIVER-TEST", body_part=body_part).write(folder, series)
    stack = sorted(study.stacks, key=lambda stack: stack.series_number)[on]
    if outlines:
        write_rtstruct(folder / "outline.dcm", stack, outlines)
    if marks:
        write_presentation_state(folder / "marks.dcm", stack, marks)
    return folder


def with_tissue(volume, share, hu):
    """A copy with noisy tissue laid over it."""
    tissue = hu + ct_noise(share.shape, 10, np.random.default_rng(0))
    return replace(volume, values=(volume.values + share * (tissue - volume.values)).astype("f4"))


def has_cyst_note(region):
    return any("simple cyst" in note for note in region["notes"])


def lesions_in(entry):
    """The regions other than the liver, by label."""
    regions = (region for region in entry["regions"] if region["label"] != "Liver")
    return sorted(regions, key=lambda region: region["label"])
