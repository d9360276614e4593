"""Stored numbers to real values, and photographs to RGB."""

import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.pixels import convert_color_space

from pipelines.dicom.values import stated_adc_unit
from pipelines.errors import InputError
from pipelines.imaging.classify.overrides import KindOverride
from pipelines.imaging.photographs import read_rgb
from pipelines.imaging.reading import read_study
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Vendor
from pipelines.phantoms.writing import dataset_of
from tests.support.imaging import edit, grid_at, image, levels, reasons, stacks, write


def mapping(unit, **attributes):
    units = [dataset_of(CodeValue=unit, CodingSchemeDesignator="UCUM", CodeMeaning=unit)]
    return [dataset_of(MeasurementUnitsCodeSequence=units, **attributes)]


def adc(files, **options):
    return float(stacks(files, **options)[0].load().values.mean())


def test_each_slice_has_its_own_rescale(tmp_path):
    files = edit(write(tmp_path), RescaleSlope=lambda at: at + 1, RescaleIntercept=lambda at: -at)
    assert stacks(files)[0].load().values[:, 0, 0].tolist() == [100, 199, 298, 397]


@pytest.mark.parametrize("enhanced", [False, True])
def test_philips_scans_compare_whatever_scale_each_chose(tmp_path, enhanced):
    images = image(level=120), image(level=360, after_s=60)
    files = write(tmp_path, *images, vendor=Vendor.PHILIPS, enhanced=enhanced, implicit_vr=True)
    assert {dcmread(path).pixel_array.max() for path in files} == {4095}
    assert [levels(stack) for stack in stacks(files)] == [[120], [360]]


@pytest.mark.parametrize("vendor", Vendor)
@pytest.mark.parametrize("enhanced", [False, True])
def test_adc_is_in_mm2_per_s_from_every_vendor(tmp_path, vendor, enhanced):
    files = write(tmp_path, image(Kind.ADC, level=1.2e-3), vendor=vendor, enhanced=enhanced)
    assert adc(files) == pytest.approx(1.2e-3)


@pytest.mark.parametrize(
    "attributes",
    [
        {"RescaleSlope": 1e-3},
        {"RescaleSlope": 1e-6},
        {"SeriesDescription": "Apparent Diffusion Coefficient (mm²/s)"},
        {"RescaleSlope": 0.1, "RescaleType": "10^-5 mm2/s"},
        {"RealWorldValueMappingSequence": mapping("um2/ms", RealWorldValueSlope=1e-3)},
    ],
)
def test_adc_units_declared_or_plain_from_the_values(tmp_path, attributes):
    files = write(tmp_path, image(Kind.ADC, level=1.2e-3), attributes=attributes)
    assert adc(files) == pytest.approx(1.2e-3)


@pytest.mark.parametrize(
    ("attributes", "unit"),
    [({"RescaleSlope": 0.1}, 1e-5), ({"SeriesDescription": "ADC (10^-3 mm2/s)"}, 1e-6)],
)
def test_doubtful_adc_units_are_refused_until_the_site_says(tmp_path, attributes, unit):
    files = write(tmp_path, image(Kind.ADC, level=1.2e-3), attributes=attributes)
    with pytest.raises(InputError, match="adc_unit_mm2_s"):
        adc(files)
    override = KindOverride(description="ADC", adc_unit_mm2_s=unit)
    assert adc(files, overrides=[override]) == pytest.approx(1.2e-3)


@pytest.mark.parametrize(
    ("text", "unit"),
    [("10-6.mm2/s", 1e-6), ("x10⁻³ mm²/s", 1e-3), ("um2/s", 1e-6), ("10^-9 m2/s", 1e-3)],
)
def test_spellings_of_adc_units(text, unit):
    assert stated_adc_unit(text) == pytest.approx(unit)


def test_look_up_tables(tmp_path):
    table = dataset_of(LUTDescriptor=[3, 99, 16], ModalityLUTType="US")
    table.add_new("LUTData", "US", [7, 8, 9])
    assert levels(stacks(edit(write(tmp_path), ModalityLUTSequence=[table]))[0]) == [8]
    real = mapping("ms", RealWorldValueLUTData=[5.0, 6.0, 7.0])
    real[0].add_new("RealWorldValueFirstValueMapped", "US", 98)
    assert levels(stacks(edit(write(tmp_path), RealWorldValueMappingSequence=real))[0]) == [7]


def test_monochrome1_turns_signal_over_but_not_hounsfield_units(tmp_path):
    attributes = {"PhotometricInterpretation": "MONOCHROME1", "BitsStored": 12, "HighBit": 11}
    write(tmp_path, image(), attributes=attributes)
    write(tmp_path, image(Kind.CT), attributes=attributes, number=2)
    assert [levels(stack) for stack in stacks([tmp_path])] == [[3995], [100]]


@pytest.mark.parametrize(("signed", "expected"), [(0, 4094), (1, -2)])
def test_bits_above_the_stored_ones_are_ignored(tmp_path, signed, expected):
    attributes = {"BitsStored": 12, "HighBit": 11, "PixelRepresentation": signed}
    files = write(tmp_path, image(level=0x4FFE), attributes=attributes)
    assert levels(stacks(files)[0]) == [expected]


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless])
def test_negative_values_survive_compression(tmp_path, syntax):
    (path,) = write(tmp_path, image(grid=grid_at([0])))
    values = np.arange(-2048, 2048, dtype=np.int16).reshape(64, 64)
    dataset = dcmread(path)
    dataset.set_pixel_data(values, "MONOCHROME2", 12)
    dataset.compress(syntax)
    dataset.save_as(path)
    np.testing.assert_array_equal(stacks([path])[0].load().values[0], values)


@pytest.mark.parametrize("attributes", [{"RescaleIntercept": None}, {"RescaleSlope": 0}])
def test_ct_that_is_not_in_hounsfield_units_is_left_out(tmp_path, attributes):
    study = read_study(write(tmp_path, image(Kind.CT), attributes=attributes))
    assert not study.stacks
    assert next(iter(attributes)) in reasons(study)


def test_an_image_replaced_after_its_header_was_read_is_not_misread(tmp_path):
    files = write(tmp_path)
    (stack,) = stacks(files)
    edit(files[:1], ImageComments="A longer header moves the pixel data")
    with pytest.raises(OSError, match="replaced"):
        stack.load()


@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL", "YBR_FULL_422", "MONOCHROME1"])
def test_photographs_come_as_rgb(tmp_path, photometric):
    rgb = np.full((4, 6, 3), (200, 90, 30) if photometric != "MONOCHROME1" else 70, np.uint8)
    stored = convert_color_space(rgb, "RGB", "YBR_FULL") if "YBR" in photometric else rgb
    (path,) = write(tmp_path, image(grid=grid_at([0])))
    dataset = dcmread(path)
    dataset.update({"SOPClassUID": uid.VLPhotographicImageStorage, "Modality": "XC"})
    dataset.set_pixel_data(255 - rgb[..., 0] if "MONO" in photometric else stored, photometric, 8)
    dataset.save_as(path)
    (photograph,) = read_study([path]).photographs
    np.testing.assert_allclose(read_rgb(photograph), rgb, atol=1)
