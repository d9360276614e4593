"""The findings: always measurements, and a probability only within the model's scope."""

from dataclasses import replace

import numpy as np

from density.analysis import Measured
from density.model import LogisticModel
from pipelines import codes
from pipelines.findings import Findings, KeyImage, Measurement, Overlay, Probability, SlicePanel
from pipelines.learning import Bundle
from pipelines.wording import counted

SOLID = codes.private_code("density-solid", "Solid lesion")


def findings_of(measured: Measured, bundle: Bundle | None) -> Findings:
    model = LogisticModel.of(bundle) if bundle else None
    regions, panels = [], []
    for index, lesion in enumerate(measured.outlined.lesions):
        region, features = lesion.as_region(measured.stack, index), measured.features(lesion)
        mean = Measurement(
            "mean_hu", "Mean", features["mean_hu"], codes.ATTENUATION, codes.HOUNSFIELD_UNIT
        )
        region = replace(
            region, measurements=(*region.measurements, mean), details={"features": features}
        )
        values = np.array(list(features.values()))
        if model and (reason := lesion.why_no_class or model.why_no_class(values)):
            region = region.withheld(reason)
        elif model:
            solid = Probability("solid", SOLID, float(model.probability(values)))
            region = replace(region, probabilities=(solid,))
        regions.append(region)
        at, outline = lesion.mask.largest_slice, Overlay(lesion.mask, region.colour)
        panels.append(SlicePanel(volume=measured.volume, index=at, overlays=(outline,)))
    return Findings(
        summary=f"Measured {counted(len(regions), 'lesion')}.",
        model=bundle.evidence() if bundle else None,
        regions=tuple(regions),
        notes=measured.outlined.notes,
        key_images=(KeyImage(panels=tuple(panels)),),
    )
