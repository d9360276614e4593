"""Keeps each study's figures in a file of its own, and writes the page from those files."""

import ast
import fcntl
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mode

from validation.figures import Figure, Used

ROOT = Path(__file__).resolve().parents[1]

_OPENING = """\
# Validation

Every accuracy figure of coread is on this page, and none comes from clinical use. Brackets after a
value hold its 95% interval. Bold rows name the [data](#data) and the number of patients (n) for the
rows below, unless one gives its own. *Seen* patients were used in development, so expect less on
others.

`make validate` reruns every study and writes this page. `python -m validation NAME --write` reruns
one.

## Real patients"""
_PHANTOMS = """\
## Phantoms

These are simulated. They show that the code works, not that the method does on patients. The
first table belongs to studies above."""
_SEEN = {Used.YES: "seen", Used.PARTLY: "partly seen", Used.NO: "unseen"}


@dataclass(frozen=True)
class Page:
    """docs/validation.md in a checkout, and the studies and results that it is made from."""

    root: Path = ROOT

    @property
    def path(self) -> Path:
        return self.root / "docs" / "validation.md"

    def studies(self) -> list[str]:
        return sorted(path.stem for path in self.root.glob("validation/studies/[a-z]*.py"))

    def results_path(self, study: str) -> Path:
        return self.root / "validation" / "results" / f"{study}.json"

    def record(self, study: str, figures: Iterable[Figure], note: str = "") -> None:
        """Replace one study's results. `note` is shown with them until they are replaced."""
        results = json.dumps({"note": note, "rows": [*map(row_of, figures)]}, indent=1)
        partial = self.results_path(study).with_suffix(".partial")
        partial.write_text(results + "\n", "utf-8")
        partial.replace(self.results_path(study))

    def write(self) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # Studies may be run side by side.
            text = self.text()
            file.truncate(0)
            file.write(text)

    def text(self) -> str:
        sections, simulated, phantom_sections, credits = [], [], [], {}
        for study in self.studies():
            if not self.results_path(study).exists():
                continue
            results = json.loads(self.results_path(study).read_text("utf-8"))
            title, method = self._description(study)
            method = "\n\n".join(filter(None, [method, results["note"]]))
            real = [row for row in results["rows"] if not row["data"]["is_phantom"]]
            phantoms = [row for row in results["rows"] if row["data"]["is_phantom"]]
            credits |= {row["data"]["name"]: row["data"]["credit"] for row in real}
            heading = f"### {title}\n\nStudy `{study}`. {method}"
            if real:
                sections += [heading, table(real)]
                simulated += phantoms
            else:
                phantom_sections += [heading, table(phantoms)]
        sources = "\n".join(f"- **{name}:** {credit}" for name, credit in sorted(credits.items()))
        parts = [_OPENING, *sections, _PHANTOMS, table(simulated), *phantom_sections]
        return "\n\n".join([*parts, "## Data", sources]) + "\n"

    def _description(self, study: str) -> tuple[str, str]:
        """A study's heading and method. It is not imported, so its dependencies may be absent."""
        source = (self.root / "validation" / "studies" / f"{study}.py").read_text("utf-8")
        title, _, method = (ast.get_docstring(ast.parse(source)) or study).partition("\n\n")
        return title.removesuffix("."), method


def row_of(figure: Figure) -> dict:
    """A figure as it is stored."""
    return {
        "what": figure.what,
        "value": format(figure.estimate, figure.spec),
        "data": asdict(figure.data),
        "patients": int(figure.patients),
        "used": figure.used,
    }


def table(rows: Iterable[dict]) -> str:
    """Stored figures as a Markdown table, under headings that give their data and patients."""
    groups: dict[str, list[dict]] = {}
    for row in rows:
        groups.setdefault(f"{row['data']['name']}, {_SEEN[row['used']]}", []).append(row)
    lines = []
    for heading, group in groups.items():
        usual = mode(row["patients"] for row in group)
        lines.append(f"| **{heading}, n={usual}** | |")
        for row in group:
            count = "" if row["patients"] == usual else f", n={row['patients']}"
            lines.append(f"| {row['what']} | {row['value']}{count} |")
    return "\n".join([*lines[:1], "|---|---|", *lines[1:]])
