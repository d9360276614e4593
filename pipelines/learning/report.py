"""An evaluation report as one HTML file that loads nothing from elsewhere."""

from __future__ import annotations

import base64
import io
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from pipelines.identity import PRODUCT, VERSION

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PHANTOM_NOTICE = (
    "These figures were measured on phantoms. They show that the code works, not that the method "
    "does."
)

_INTERVAL = re.compile(r" (\(\S+ to \S+\))$")
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2530; max-width: 68rem; margin: 2rem auto;
  padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dbe1 }
.wide { overflow-x: auto }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem }
th, td { padding: .3rem .7rem; text-align: left; border-bottom: 1px solid #e3e7eb }
td small { display: block; white-space: nowrap; color: #55616e }
thead th { border-bottom: 2px solid #8793a0 }
figure { display: inline-block; vertical-align: top; margin: 1rem 1rem 0 0; max-width: 100% }
figure img { max-width: 100% }
figcaption, footer { color: #55616e; font-size: .9em; max-width: 30rem }
footer { margin-top: 3rem }
.notice { background: #fff4d6; border-left: 4px solid #c98a00; padding: .6rem 1rem }
"""


class Report:
    """An HTML report, built top to bottom. Text is escaped, and must name no patient."""

    def __init__(self, title: str, *, phantom: bool) -> None:
        self.title = f"{title} (phantoms)" if phantom else title
        self.phantom = phantom
        self.warnings: list[str] = []
        self._parts: list[str] = []
        if phantom:
            self.notice(PHANTOM_NOTICE)

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def notice(self, text: str) -> None:
        self._parts.append(f'<p class="notice">{escape(text)}</p>')

    def warn(self, text: str) -> None:
        """A notice that whoever ran the evaluation is told of too."""
        self.warnings.append(text)
        self.notice(text)

    def table(
        self, columns: Sequence[str], rows: Iterable[Iterable[object]], *, caption: str = ""
    ) -> None:
        """A float shows three decimals and an `Estimate` two; pass text for anything else."""
        head = "".join(f'<th scope="col">{escape(column)}</th>' for column in columns)
        body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
        self._parts.append(
            f'<div class="wide"><table><caption>{escape(caption)}</caption>'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
        )

    def figure(self, figure: Figure, caption: str) -> None:
        """Takes a figure from `pipelines.learning.plots`."""
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        source = f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
        self._parts.append(
            f'<figure><img src="{source}" alt="{escape(caption)}">'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
        )

    def html(self) -> str:
        title, body = escape(self.title), "\n".join(self._parts)
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{title}</title><style>{_STYLE}</style></head>\n"
            f"<body><h1>{title}</h1>\n{body}\n"
            f"<footer>{PRODUCT} {VERSION}. For research use; not a medical device.</footer>"
            "</body></html>\n"
        )


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        value = None if math.isnan(value) else f"{value:.3f}"
    text = escape("–" if value is None else format(value))
    return "<td>" + _INTERVAL.sub(r" <small>\1</small>", text) + "</td>"


def metrics_json(metrics: Mapping[str, Any]) -> str:
    """Strict JSON: dataclasses become objects, NumPy values plain ones, and NaN null."""

    def plain(value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            return plain(asdict(value))
        if isinstance(value, np.ndarray | np.generic):
            return plain(value.tolist())
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(metrics), indent=2, allow_nan=False) + "\n"
