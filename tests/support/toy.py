"""Small outside pipelines, installed through entry points."""

from datetime import datetime
from pathlib import Path

from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.study import Kind
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.phantoms.annotations import write_rtstruct
from pipelines.phantoms.encoding import Image, PhantomStudy

ROOT = Path(__file__).resolve().parents[2]
ENTRY_POINTS = """[coread.pipelines]
volume = volumetry:Volumetry
unruly = toy_pipelines:Unruly
follow = toy_pipelines:FollowUp
"""


def install_toys(folder):
    """Returns the environment in which `coread` finds them."""
    info = folder / "toys-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (folder / "volumetry.py").symlink_to(ROOT / "tests" / "released" / "volumetry.py")
    (folder / "toy_pipelines.py").symlink_to(Path(__file__).with_name("toy_pipelines.py"))
    return {"PYTHONPATH": str(folder)}


class Case:
    """A tiny CT study of a ball. `visit` takes the fields of `PhantomStudy`."""

    def __init__(self, folder, patient_id="TOY-1", *, year=2026, kind=Kind.CT, **visit):
        self.folder, self.images = folder, folder / "images"
        grid = Grid.axial((8, 32, 32), (4, 2, 2))
        image = Image(Volume(40 + 60 * ellipsoid(grid, (32, 32, 14), 10), grid), kind)
        phantom = PhantomStudy(patient_id, started=datetime(year, 1, 15), **visit)
        self.study = phantom.write(self.images, [image])
        self.uid, self.stack = self.study.uid, self.study.stacks[0]
        self.files = [instance.path for instance in self.stack.instances]

    def mask(self, radius_mm=10):
        return Mask.of(ellipsoid(self.stack.grid, (32, 32, 14), radius_mm) > 0.5, self.stack.grid)

    def outline(self, radius_mm=10, *, hour=12):
        path, created = self.folder / f"outline-{hour}.dcm", datetime(2026, 2, 1, hour)
        return write_rtstruct(path, self.stack, {"lesion": self.mask(radius_mm)}, created=created)
