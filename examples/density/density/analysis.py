"""Measures each lesion, for the service and for training alike."""

from dataclasses import dataclass

from pipelines.imaging import Stack, Volume
from pipelines.regions import Lesion, MarkedStack, Outlined, outline_lesions


@dataclass(frozen=True)
class Measured:
    stack: Stack
    volume: Volume
    outlined: Outlined

    def features(self, lesion: Lesion) -> dict[str, float]:
        values = self.volume.values[lesion.mask.box][lesion.mask.voxels]
        return {"mean_hu": float(values.mean()), "sd_hu": float(values.std())}


def measure(inputs: MarkedStack) -> Measured:
    volume = inputs.stack.load()
    return Measured(inputs.stack, volume, outline_lesions(inputs.sources, inputs.stack, volume))
