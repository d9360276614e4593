"""How a cohort's features were made, and so which models they may train or meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.alt.model import PREPROCESSING
from pipelines.errors import InputError
from pipelines.learning.card import Card
from pipelines.tables import Table
from pipelines.texture.names import BIAS_COLUMN, FEATURE_NAMES, PARAMETERS_COLUMN

_N4, _DEFAULT = "N4", "default"
_UNCORRECTED = PREPROCESSING | {"bias_correction": "none declared"}
_UNKNOWN = {"input": "a feature table of unknown making"}


@dataclass(frozen=True)
class Making:
    """What `coread features` records in a table; empty where a table does not say."""

    bias_correction: str = _N4
    parameters: str = _DEFAULT

    @classmethod
    def of(cls, table: Table, names: Sequence[str], *, declared_corrected: bool) -> Making:
        """`declared_corrected` is the user's word that the images had N4 before."""
        if declared_corrected and tuple(names) != FEATURE_NAMES:
            raise InputError("--bias-corrected needs the 1132 columns that coread features writes")
        bias_correction = _N4 if declared_corrected else _one_value(table, BIAS_COLUMN)
        is_n4 = bias_correction.upper() == _N4
        return cls(_N4 if is_n4 else bias_correction, _one_value(table, PARAMETERS_COLUMN))

    @property
    def columns(self) -> dict[str, str]:
        recorded = {BIAS_COLUMN: self.bias_correction, PARAMETERS_COLUMN: self.parameters}
        return {name: value for name, value in recorded.items() if value}

    def preprocessing(self, names: Sequence[str]) -> dict[str, Any]:
        """For the card of a model of these features."""
        if self._is_custom:
            raise InputError(
                "The table was made with other parameters than the service's. Run coread features "
                "with --bias-correct and without --params, or give the Image and Mask sheet itself"
            )
        if tuple(names) != FEATURE_NAMES:
            return _UNKNOWN
        return PREPROCESSING if self.bias_correction == _N4 else _UNCORRECTED

    def require_fits(self, card: Card) -> None:
        """Raise `InputError` where the table says that it was made unlike the model's own."""
        if card.preprocessing == _UNKNOWN:
            return
        if self._is_custom:
            raise InputError(f"The table was made with other parameters than {card.name}'s cases")
        is_corrected = card.preprocessing.get("bias_correction") == _N4
        if self.bias_correction and is_corrected != (self.bias_correction == _N4):
            advice = (
                "with --bias-correct, or pass --bias-corrected if the images had N4 before"
                if is_corrected
                else "without --bias-correct"
            )
            raise InputError(
                f"The table's bias correction is not that of {card.name}'s cases. Make it {advice}"
            )

    @property
    def _is_custom(self) -> bool:
        return self.parameters.casefold() not in ("", _DEFAULT)


def _one_value(table: Table, name: str) -> str:
    cells = table.text(column) if (column := table.find(name)) else []
    for row, cell in enumerate(cells):
        if cell.casefold() != cells[0].casefold():
            problem = f"its features were made another way than those of line {table.lines[0]}"
            raise table.error(row, name, problem)
    return cells[0] if cells else ""
