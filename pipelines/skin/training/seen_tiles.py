"""Lets a bundle know the public tiles that its network learnt from."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

SEEN_TILES = "seen_tiles"
"""The shipped bundle's array of `id_digests` of the public tiles that its network learnt from."""


def id_digests(ids: Iterable[str]) -> NDArray[np.uint64]:
    """Hash lesion ids, so that a bundle can know its training tiles."""
    digests = (hashlib.sha256(lesion.casefold().encode()).digest()[:8] for lesion in ids)
    return np.frombuffer(b"".join(digests), "<u8")
