"""A segmentation's pixel data is believed only where it fits its header."""

import struct

import numpy as np
import pydicom
import pytest
from pydicom import uid

from pipelines.errors import InputError
from tests.support.outline_forms import FORMS, highdicom_seg, holding, removing
from tests.support.regions import ball, edited

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = ball(radii_mm=7)


@pytest.mark.parametrize("form", ["binary", "fractional", "label map"])
@pytest.mark.parametrize("stated_length", [True, False])
def test_items_in_native_pixel_data_are_refused(scene, form, stated_length):
    path = FORMS[form](scene.path(), scene.axial, SMALL)
    data = pydicom.dcmread(path).PixelData
    items = b"".join(struct.pack("<HHI", 0xFFFE, 0xE000, len(part)) + part for part in (b"", data))
    items += struct.pack("<HHI", 0xFFFE, 0xE0DD, 0)
    head = struct.pack(
        "<HH2sHI", 0x7FE0, 0x10, b"OB", 0, len(items) if stated_length else 2**32 - 1
    )
    path.write_bytes(edited(path, removing("PixelData")).read_bytes() + head + items)
    with pytest.raises(InputError, match="damaged: its pixel data"):
        scene.lesions(path)


@pytest.mark.parametrize(
    "form", ["binary", "binary, RLE of bits", "fractional, RLE", "label map", "label map, JPEG-LS"]
)
@pytest.mark.parametrize(("keyword", "more"), [("Rows", -1), ("Columns", -1), ("Columns", 1)])
def test_a_wrong_size_is_refused(scene, form, keyword, more):
    def resize(dataset):
        dataset[keyword].value += more

    with pytest.raises(InputError, match="damaged"):
        scene.lesions(edited(FORMS[form](scene.path(), scene.axial, SMALL), resize))


def test_frames_that_are_not_described_are_refused(scene):
    def forget_one(dataset):
        del dataset.PerFrameFunctionalGroupsSequence[0]

    path = highdicom_seg(scene.path(), scene.axial, SMALL, change=forget_one)
    assert "each of its frames" in scene.find(path).reason


@pytest.mark.parametrize(
    ("value", "stated", "cause"), [(90, 255, "under half"), (200, 100, "above")]
)
def test_fractions_that_contradict_their_maximum_are_named(scene, value, stated, cause):
    options = {"kind": "FRACTIONAL", "max_fractional_value": stated, "change": holding(value)}
    with pytest.raises(InputError, match=f"fractional values reach {value}, which is {cause}"):
        scene.lesions(highdicom_seg(scene.path(), scene.axial, SMALL, **options))


def test_a_label_map_of_16_bits_in_rle(scene):
    def widen(dataset):
        labels = dataset.pixel_array.astype(np.uint16) * 300
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
        dataset.SegmentSequence[-1].SegmentNumber = 300
        dataset.compress(uid.RLELossless, labels, encoding_plugin="pydicom")

    path = highdicom_seg(scene.path(), scene.axial, SMALL, kind="LABELMAP", change=widen)
    assert np.array_equal(scene.masks(path)["Lesion"].full(), SMALL.full())
