"""A synthetic patient, whose `label` becomes a column of the sheet that `coread phantom` writes."""

from pathlib import Path
from typing import Any

import numpy as np

from pipelines.imaging import Grid, Kind, Mask, Volume
from pipelines.phantoms import Image, PhantomStudy, ellipsoid, write_rtstruct


def write_phantom(folder: Path, seed: int) -> dict[str, Any]:
    random, grid = np.random.default_rng(seed), Grid.axial((8, 32, 32), (4, 2, 2))
    label, usual_hu = ("solid", 45) if seed % 2 else ("cyst", 10)
    ball = ellipsoid(grid, (32, 32, 14), random.uniform(7, 10))
    values = 60 + (random.normal(usual_hu, 8) - 60) * ball + random.normal(0, 5, grid.shape)
    image = Image(Volume(values.astype(np.float32), grid), Kind.CT)
    (stack,) = PhantomStudy(f"PHANTOM-DENSITY-{seed}").write(folder, [image]).stacks
    write_rtstruct(folder / "outline.dcm", stack, {"lesion": Mask.of(ball > 0.5, stack.grid)})
    return {"label": label}
