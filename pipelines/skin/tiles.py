"""Lesion tiles: finding and decoding their files, and the pixels that the network takes."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from pipelines.arrays import Pixels
from pipelines.errors import InputError

TilePath = Path | zipfile.Path

SIDE_PX = 128
"""Every tile covers the same 15 mm, so this also hides the camera's resolution from the network."""

_SIDES_PX = range(32, 513)
_MAX_FILE_BYTES = 4 * 2**20
_SUFFIXES = (".jpg", ".jpeg", ".png")
_UNREADABLE = (
    OSError, SyntaxError, ValueError, RuntimeError, Image.DecompressionBombError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip
_TAG_NUMBER = re.compile(r"\d+_")
_FLATTEST = 0.5
"""Grey levels of spread; even featureless skin has several."""


def holds_tiles(path: Path) -> bool:
    """Whether a path is somewhere to look for tiles."""
    return path.is_dir() or path.suffix.lower() == ".zip"


def find_tiles(folders: Sequence[Path]) -> dict[str, TilePath]:
    """The pictures in and under folders or ZIP files, by their lesions' ids in lower case."""
    found: dict[str, TilePath] = {}
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        for path in _files_in(folder):
            if path.suffix.lower() in _SUFFIXES and not path.name.startswith("."):
                first = found.setdefault(lesion_id_of(path).casefold(), path)
                # The vendor may write a tagged lesion's tile into a second folder.
                if not (first == path or is_tagged(path) or is_tagged(first)):
                    raise InputError(f"Two tiles are named {path.stem}; keep one")
    return found


def _files_in(folder: Path) -> Sequence[TilePath]:
    if folder.is_dir():
        return sorted(folder.rglob("*"))
    try:
        archive = zipfile.ZipFile(folder)
    except zipfile.BadZipFile:
        raise InputError(f"{folder.name} is neither a folder nor a ZIP file of tiles") from None
    return [zipfile.Path(archive, name) for name in sorted(archive.namelist())]


def is_tagged(path: TilePath) -> bool:
    """Whether the vendor's export has it among the lesions that a clinician tagged."""
    return Path(str(path)).parent.name.lower() in (
        "tiles_tagged",
        "tiles_tagged_nl",
        "tiles_unmatched",
    )


def lesion_id_of(path: TilePath) -> str:
    """The lesion id in a tile's file name."""
    tag = _TAG_NUMBER.match(path.stem) if is_tagged(path) else None
    return path.stem[tag.end() :] if tag else path.stem


@dataclass(frozen=True)
class Tile:
    """One lesion's picture, opened from its file."""

    content: bytes
    """A JPEG or PNG file's."""

    @property
    def image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.content), formats=("JPEG", "PNG"))

    @property
    def rgb(self) -> Pixels:
        return np.asarray(self.image.convert("RGB"))


def open_tile(path: TilePath) -> Tile:
    """Open a picture, which must have a tile's shape and decode."""
    try:
        if not path.is_file():
            raise InputError("it is not a file")
        with path.open("rb") as file:
            tile = Tile(file.read(_MAX_FILE_BYTES + 1))
        if len(tile.content) > _MAX_FILE_BYTES:
            raise InputError(f"it is over {_MAX_FILE_BYTES >> 20} MiB")
        image = tile.image
        check_shape(image.height, image.width)
        image.load()
    except InputError as error:
        raise InputError(f"{path.name} is not a total-body tile: {error}") from None
    except _UNREADABLE:
        raise InputError(f"{path.name} is not a readable JPEG or PNG picture") from None
    return tile


def check_shape(rows: int, columns: int) -> None:
    """Refuse a picture that does not have a tile's shape."""
    if rows not in _SIDES_PX or abs(rows - columns) > 2:
        raise InputError(
            f"it has {columns} × {rows} pixels, and a tile is a square of {_SIDES_PX[0]} to "
            f"{_SIDES_PX[-1]}"
        )


def prepared(rgb: Pixels) -> Pixels:
    """Resize a tile to (SIDE_PX, SIDE_PX, 3), or refuse a picture that cannot be of skin."""
    side = (SIDE_PX, SIDE_PX)
    tile = np.asarray(Image.fromarray(rgb).resize(side, Image.Resampling.BILINEAR))
    sample = tile[::4, ::4].astype(np.float32)
    if sample[..., 0].std() < _FLATTEST:
        raise InputError("it is blank")
    if np.abs(sample - sample[..., :1]).max() < 2:
        raise InputError("it has no colour")
    red, green, blue = sample.mean(axis=(0, 1))
    if max(green, blue) > 2 * red:
        raise InputError("it is too green or blue to be skin")
    return tile


def read_tile(path: TilePath) -> Pixels:
    """Read a tile's file as the network takes it."""
    rgb = open_tile(path).rgb
    try:
        return prepared(rgb)
    except InputError as error:
        raise InputError(f"{path.name} cannot be scored: {error}") from None
