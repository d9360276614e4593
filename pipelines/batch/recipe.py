"""How a researcher has asked for features to be computed, and how a table records that."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipelines import imaging
from pipelines.batch.cases import MaskedImage
from pipelines.batch.orientation import as_scanned, mask_as_scanned
from pipelines.batch.picking import StructureQuery
from pipelines.texture.names import BIAS_COLUMN, PARAMETERS_COLUMN
from pipelines.texture.parameters import DEFAULT, parameters_of, read_parameters
from pipelines.texture.radiomics import extract_features


class Recipe:
    """A PyRadiomics parameter file, or its content, and whether N4 comes first."""

    def __init__(
        self,
        params: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        *,
        bias_correct: bool = False,
    ) -> None:
        if isinstance(params, str | os.PathLike):
            self.parameters = read_parameters(Path(params))
        else:
            self.parameters = DEFAULT if params is None else parameters_of(params)
        self._bias_correct = bias_correct
        self._is_default = self.parameters.digest == DEFAULT.digest

    @property
    def record(self) -> dict[str, str]:
        """The cells that tell `train` how a table was made."""
        digest = self.parameters.digest
        return {
            BIAS_COLUMN: "N4" if self._bias_correct else "none",
            PARAMETERS_COLUMN: "default" if self._is_default else f"custom-{digest}",
        }

    def query(self, asked: StructureQuery) -> StructureQuery:
        """Adds the file's `label` and `label_channel` where `asked` leaves them open.

        Nearly every file says `label: 1`, which in an RTSTRUCT is often the body. So 1 picks as
        nothing does.
        """
        setting = self.parameters.setting
        if asked.channel is None:
            asked = replace(asked, channel=setting.label_channel)
        is_open = not asked.segment and (not asked.label or asked.may_be_diagnosis)
        if setting.label == 1 or not is_open:
            return asked
        return StructureQuery(label=str(setting.label), number=setting.label, channel=asked.channel)

    def measure(self, case: MaskedImage) -> dict[str, float]:
        """Raises `InputError` with the reason where a lesion has no features."""
        volume, mask = case.volume, case.mask
        if self._bias_correct and self._is_default and not mask.is_empty:
            # These are the service's features, which depend on the order of an image's axes.
            if case.is_image_file:
                volume, mask = as_scanned(volume, mask)
            elif not mask.grid.matches(volume.grid):
                mask = mask_as_scanned(mask)
        image = imaging.correct_bias(volume) if self._bias_correct else volume
        return extract_features(image, mask, self.parameters)
