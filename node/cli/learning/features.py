"""`coread features`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False)


@app.command()
def features(
    cases: Annotated[Path, typer.Argument(help="A CSV table with the columns Image and Mask.")],
    out: Annotated[Path, typer.Option(help="The CSV table to write.")],
    params: Annotated[
        Path | None,
        typer.Option(help="A PyRadiomics parameter file, in place of the default 1132 features."),
    ] = None,
    bias_correct: Annotated[
        bool,
        typer.Option(
            "--bias-correct", help="Apply N4 to each MR image first, as the service does."
        ),
    ] = False,
) -> None:
    """Compute the radiomic features of each row.

    Image is a NIfTI, NRRD or MetaImage file, or a folder of DICOM. Mask is such a file, a SEG or
    an RTSTRUCT. Label picks a structure of the mask by number, and Segment by name. Every column is
    carried over. A row that fails keeps its place and gets its reason, and the exit status is 1.
    """
    from pipelines.batch.recipe import Recipe
    from pipelines.batch.table import CaseFeatures, write_features

    failed: list[bool] = []

    def report(outcome: CaseFeatures) -> None:
        failed.append(bool(outcome.problem))
        if outcome.problem:
            print(f"No features for line {outcome.line}: {outcome.problem}", file=sys.stderr)
        elif outcome.label_unused:
            reason = "Label was not used: it is taken for a diagnosis, and picks no structure"
            print(f"Line {outcome.line}: {reason}", file=sys.stderr)
        elif sys.stderr.isatty():
            print(f"{len(failed)} rows done", end="\r", file=sys.stderr)

    write_features(cases, out, Recipe(params, bias_correct=bias_correct), report)
    print(f"Wrote {out}: {failed.count(False)} of {len(failed)} rows have features")
    sys.exit(int(any(failed)))
