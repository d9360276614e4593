"""The typeface of key images and of the charts that pipelines draw for them."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path


@cache
def dejavu(bold: bool) -> str:
    """The path of Matplotlib's DejaVu Sans, found without the cost of importing Matplotlib."""
    spec = find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return str(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / name)
