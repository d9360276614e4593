"""A model as one file: a ZIP of `card.json`, NumPy arrays and other files. Nothing is pickled."""

from __future__ import annotations

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from pipelines.errors import InputError
from pipelines.findings import Evidence, Provenance
from pipelines.learning.card import Card

FORMAT_VERSION = 1
SUFFIX = ".bundle"
MAX_BYTES = 512 * 2**20
MAX_CARD_BYTES = 16 * 2**20
MAX_MEMBERS = 4096


@dataclass(frozen=True, eq=False)
class Bundle:
    """A model: its card, its arrays and any other files."""

    card: Card
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the content, the same before saving and after loading."""
        digest = hashlib.sha256()
        for name, content in _members(self):
            digest.update(f"{name}\0{len(content)}\0".encode())
            digest.update(content)
        return digest.hexdigest()

    def evidence(self) -> Evidence:
        card = self.card
        return Evidence(card.name, card.version, card.provenance, card.sentence())

    def may_score(self, *, is_phantom: bool) -> bool:
        """A phantom model scores only phantoms. For a table, every row must be marked."""
        return is_phantom or self.card.provenance is not Provenance.PHANTOM

    def require_pipeline(self, pipeline: str) -> None:
        if (card := self.card).pipeline != pipeline:
            raise InputError(f"{card.name} is a model for {card.pipeline}, not for {pipeline}")

    def array(self, name: str) -> NDArray[Any]:
        if name not in self.arrays:
            raise InputError(f"The model {self.card.name} lacks its array {name!r}")
        return self.arrays[name]


def save_bundle(bundle: Bundle, path: Path) -> None:
    """Write a bundle, whole or not at all. The same bundle gives the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    manifest = json.dumps({"format": FORMAT_VERSION, "digest": bundle.digest}).encode()
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            for name, content in (("manifest.json", manifest), *_members(bundle)):
                # Arrays are stored as they are: inflating them would be most of the load time.
                method = zipfile.ZIP_STORED if name.endswith(".npy") else zipfile.ZIP_DEFLATED
                archive.writestr(zipfile.ZipInfo(name), content, method)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load_bundle(path: Path, *, pipeline: str | None = None) -> Bundle:
    """Read and check a bundle. With `pipeline`, one made for another is refused."""
    try:
        with zipfile.ZipFile(path) as archive:
            bundle = _read(archive)
    except InputError as error:
        raise InputError(f"{path.name} {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{path.name} has a faulty card: {where}: {first['msg']}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError,
            ValueError):  # fmt: skip
        raise InputError(f"{path.name} is not a coread model bundle, or is damaged") from None
    if pipeline not in (None, bundle.card.pipeline):
        raise InputError(f"{path.name} is a model for {bundle.card.pipeline}, not for {pipeline}")
    return bundle


def _members(bundle: Bundle) -> Iterator[tuple[str, bytes]]:
    yield "card.json", bundle.card.model_dump_json(indent=1).encode()
    for name in sorted(bundle.arrays):
        buffer = io.BytesIO()
        np.save(buffer, np.asarray(bundle.arrays[name], order="C"), allow_pickle=False)
        yield f"arrays/{name}.npy", buffer.getvalue()
    for name in sorted(bundle.files):
        yield f"files/{name}", bundle.files[name]


def _read(archive: zipfile.ZipFile) -> Bundle:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if (
        len(sizes) > MAX_MEMBERS
        or sum(sizes.values()) > MAX_BYTES
        or max(sizes["card.json"], sizes["manifest.json"]) > MAX_CARD_BYTES
    ):
        raise InputError(
            f"is too large: a bundle may unpack to {MAX_BYTES >> 20} MiB in {MAX_MEMBERS} parts, "
            f"with a card of {MAX_CARD_BYTES >> 20} MiB"
        )

    def content(name: str) -> bytes:
        with archive.open(name) as member:
            return member.read(sizes[name])

    manifest = json.loads(content("manifest.json"))
    if manifest["format"] != FORMAT_VERSION:
        raise InputError(
            f"has format {manifest['format']!r:.20}; this coread reads format {FORMAT_VERSION}"
        )
    bundle = Bundle(
        Card.model_validate_json(content("card.json")),
        {name[7:-4]: _array(content(name)) for name in sizes if name.startswith("arrays/")},
        {name[6:]: content(name) for name in sizes if name.startswith("files/")},
    )
    if bundle.digest != manifest["digest"]:
        raise InputError("was changed after it was saved: its content does not match its digest")
    return bundle


def _array(content: bytes) -> NDArray[Any]:
    """A read-only view. Unlike `np.load`, it allocates nothing on a header's say-so."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    return np.frombuffer(content, dtype, math.prod(shape), stream.tell()).reshape(shape)
