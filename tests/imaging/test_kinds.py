"""The kind of image, from each vendor's attributes and from descriptions alone."""

import pytest
from pydantic import ValidationError
from pydicom import dcmread

from pipelines.imaging.classify.overrides import KindOverride
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Vendor
from tests.support.imaging import edit, grid_at, image, stacks, write

ONE = grid_at([0])
STRIPPED = dict.fromkeys(["RepetitionTime", "EchoTime", "ScanningSequence", "FlipAngle"])


def label_of(folder, kind=Kind.T1, vendor=Vendor.SIEMENS, **attributes):
    (stack,) = stacks(write(folder, image(kind, grid=ONE), vendor=vendor, attributes=attributes))
    return stack.label


@pytest.mark.parametrize("vendor", Vendor)
@pytest.mark.parametrize("layout", [{}, {"implicit_vr": True}, {"enhanced": True}])
def test_every_vendors_kinds_without_descriptions(tmp_path, vendor, layout):
    series = [
        *([image(kind, grid=ONE)] for kind in (Kind.T1, Kind.PD, Kind.STIR, Kind.FLAIR, Kind.CT)),
        [image(Kind.T2, grid=ONE, fat_suppressed=True)],
        [image(Kind.DWI, grid=ONE, b_value=b) for b in (0, 50, 800)],
        [image(Kind.WATER, grid=ONE), image(Kind.FAT, grid=ONE)],
    ]
    for number, images in enumerate(series, 1):
        write(tmp_path, *images, vendor=vendor, number=number, description="x", **layout)
    assert [stack.label for stack in stacks([tmp_path])] == [
        *("t1", "pd", "stir", "flair", "ct", "t2 fat-suppressed"),
        *("dwi b=0", "dwi b=50", "dwi b=800", "water", "fat"),
    ]


@pytest.mark.parametrize(
    ("description", "label"),
    {
        "t1_tse_tra": "t1",
        "AX T1FS +C": "t1 fat-suppressed",
        "eT1W_TSE": "t1",
        "AX T1 POSTFS": "t1 fat-suppressed",
        "AX T1 F/S": "t1 fat-suppressed",
        "AX T1 w/o SPIR": "t1",
        "Ax T1 FSE": "t1",
        "Ax T1 no fat sat": "t1",
        "Sag T1 FLAIR": "t1",
        "AX T2 FAT": "t2 fat-suppressed",
        "T2W_SPAIR": "t2 fat-suppressed",
        "Ax T2* GRE": "other",
        "COR PD FS": "pd fat-suppressed",
        "t2_tirm_cor": "stir",
        "t2_tirm_tra_dark-fluid": "flair",
        "t1_vibe_dixon_tra_W": "water",
        "t1_vibe_opp-in_dixon_F": "fat",
        "t1_vibe_dixon_tra_in": "t1",
        "t1_vibe_dixon_tra_opp": "other",
        "WATER: Ax LAVA-Flex": "water",
        "FAT: Ax LAVA-Flex": "fat",
        "InPhase: Ax LAVA-Flex": "t1",
        "OutPhase: Ax LAVA-Flex": "other",
        "AX T1_W": "t1",
        "Ax DWI b=800": "dwi b=800",
        "ep2d_diff_b50_400_800": "dwi",
        "isoADC": "adc",
        "Apparent Diffusion Coefficient (mm2/s)": "adc",
    }.items(),
)
def test_descriptions_where_timings_are_stripped(tmp_path, description, label):
    assert label_of(tmp_path, SeriesDescription=description, **STRIPPED) == label


@pytest.mark.parametrize(
    ("kind", "attributes", "label"),
    [
        (Kind.T2, {"SeriesDescription": "AX T1"}, "t2"),
        (Kind.T1, {"ScanOptions": ["SAT1", "SP", "SAT_GEMS"]}, "t1"),
        (Kind.T1, {"ScanOptions": [f"FS{side}_GEMS" for side in "APSIRL"]}, "t1"),
        (Kind.T2, {"ScanOptions": ["SAT_GEMS", "FSL_GEMS"]}, "t2"),
        (Kind.T2, {"ScanOptions": ["SAT_GEMS", "FSL_GEMS", "FS"]}, "t2 fat-suppressed"),
        (Kind.T1, {"ScanOptions": "WE"}, "t1 fat-suppressed"),
        (Kind.T1, {"InversionTime": 0}, "t1"),
        (Kind.T2, {"InversionTime": 170, "ScanOptions": "SFS"}, "t2 fat-suppressed"),
        (Kind.STIR, {"InversionTime": 250, "MagneticFieldStrength": 30000}, "stir"),
        (Kind.STIR, {"InversionTime": 860, "EchoTime": 9, "SeriesDescription": ""}, "t1"),
        (Kind.WATER, {"ImageType": r"ORIGINAL\PRIMARY\M", "ScanOptions": "DIXF"}, "fat"),
        (Kind.WATER, {"ImageType": r"DERIVED\PRIMARY\IP\IP\DERIVED"}, "t1"),
        (Kind.WATER, {"ImageType": r"DERIVED\PRIMARY\OP\OP\DERIVED"}, "other"),
        (Kind.WATER, {"ImageType": r"DERIVED\PRIMARY\FF\FF\DERIVED"}, "other"),
        (Kind.WATER, {"ImageType": r"DERIVED\PRIMARY\DIXON\WATER\SUB"}, "other"),
        (Kind.WATER, {"ImageType": "ORIGINAL", "SequenceName": "*tfi2d1_154"}, "other"),
        (Kind.WATER, {"ImageType": "ORIGINAL", "SeriesDescription": "T1 IN/OUT"}, "other"),
        (
            Kind.WATER,
            {"ImageType": "ORIGINAL", "SeriesDescription": "in-opp", "EchoTime": 4.8},
            "t1",
        ),
        (
            Kind.T1,
            {"ImageType": "DERIVED", "SeriesDescription": "(12/7/1..60)-(12/6/1..60)"},
            "other",
        ),
        (Kind.T1, {"SeriesDescription": "T1 SUB MANDIBULAR"}, "t1"),
        (Kind.T1, {"ImageType": r"ORIGINAL\PRIMARY\P\ND"}, "other"),
        (Kind.ADC, {"ImageType": r"DERIVED\PRIMARY\EADC\EADC"}, "other"),
        (Kind.DWI, {"SequenceName": "*ep_b1000#3"}, "dwi b=1000"),
        (
            Kind.DWI,
            {"ImageType": r"DERIVED\CALC_BVALUE", "DiffusionBValue": 1400},
            "dwi b=1400 computed",
        ),
        (Kind.CT, {"ImageType": r"DERIVED\SECONDARY\MIP"}, "other"),
        (Kind.CT, {"SeriesDescription": "Liver VNC"}, "other"),
        (Kind.CT, {"RescaleType": "mg/ml"}, "other"),
    ],
)
def test_attributes_come_before_descriptions(tmp_path, kind, attributes, label):
    assert label_of(tmp_path, kind, **attributes) == label


def test_canons_b_value_in_the_comments(tmp_path):
    assert label_of(tmp_path, Kind.DWI, Vendor.CANON, ImageComments="b=1500(0,1,0)") == "dwi b=1500"


@pytest.mark.parametrize(
    ("elements", "label"),
    [
        ({0x00190010: "OTHER", 0x00190011: "SIEMENS MR HEADER", 0x0019110C: "700"}, "dwi b=700"),
        ({0x0019100C: "700"}, "dwi b=700"),
        ({0x00190010: "OTHER", 0x0019100C: "700"}, "t1"),
        ({0x00430010: "GEMS_PARM_01", 0x00431039: "700"}, "t1"),
    ],
    ids=["moved", "creator removed", "another creator's", "another vendor's"],
)
def test_private_attributes_go_by_their_creator(tmp_path, elements, label):
    (path,) = write(tmp_path, image(grid=ONE), implicit_vr=True)
    dataset = dcmread(path)
    for tag, value in elements.items():
        dataset.add_new(tag, "LO", value)
    dataset.save_as(path)
    assert stacks([path])[0].label == label


def test_the_b_value_in_a_siemens_csa_header(data, tmp_path):
    for path in (data / "diffusion/siemens-three-b").glob("*.IMA"):
        dataset = dcmread(path)
        del dataset[0x0019100C], dataset.SequenceName
        dataset.save_as(tmp_path / path.name)
    assert [stack.b_value for stack in stacks([tmp_path])] == [50, 400, 800]


def contrast_of(folder, kind, *series):
    for number, attributes in enumerate(series, 1):
        write(folder, image(kind, grid=ONE), number=number, attributes=attributes)
    return " ".join(stack.contrast for stack in stacks([folder]))


@pytest.mark.parametrize(
    ("description", "contrast"),
    [
        *((text, "yes") for text in ("T1 FS +C", "T1 post", "t1_fs_KM", "T1 C+", "Portal venous")),
        *((text, "no") for text in ("PRE LIVER", "Non-contrast", "w/o IV contrast", "Nativ", "C-")),
        *((text, "unknown") for text in ("T1 post op", "ABD W/WO", "T1 w/o FS", "pre and post")),
        *((f"AX T1 {text}", "yes") for text in ("POST FS", "post_fatsat", "POSTFS", "FSPOST")),
        *((f"AX T1 {text}", "yes") for text in ("+CFS", "w/o FS post", "post radial", "Dotarem")),
        *((f"AX T1 {text}", "no") for text in ("PRE FS", "pre fat sat", "vor KM", "avant gado")),
        *((f"AX T1 {text}", "unknown") for text in ("pre sat", "post-op FS", "without fat sat")),
    ],
)
def test_contrast_by_description(tmp_path, description, contrast):
    assert contrast_of(tmp_path, Kind.T1, {"SeriesDescription": description}) == contrast


AGENT = {"ContrastBolusAgent": "Gadovist"}


@pytest.mark.parametrize(
    ("kind", "series", "contrast"),
    [
        (Kind.T1, [{}, {}], "unknown unknown"),
        (Kind.T1, [{}, AGENT, {}], "no yes yes"),
        (Kind.T1, [AGENT, AGENT], "unknown unknown"),
        (Kind.T1, [AGENT, AGENT | {"SeriesDescription": "T1 +C"}], "no yes"),
        (Kind.T1, [AGENT | {"ContrastBolusStartTime": "0907"}] * 2, "no yes"),
        (Kind.T1, [{"ContrastBolusAgent": "NONE"}], "no"),
        (Kind.CT, [{}, {"SeriesDescription": "Delayed"}], "unknown yes"),
        (Kind.CT, [{"ContrastBolusAgent": "ORAL"}, {"ContrastBolusAgent": "ORAL & IV"}], "no yes"),
        (Kind.CT, [AGENT | {"SeriesDescription": "PRE"}, AGENT], "no yes"),
    ],
)
def test_contrast_by_agent_and_time(tmp_path, kind, series, contrast):
    assert contrast_of(tmp_path, kind, *series) == contrast


def test_a_dynamic_series_may_start_before_its_agent(tmp_path):
    files = write(tmp_path, *(image(grid=ONE, after_s=at) for at in (0, 60, 120)), contrast=True)
    assert [stack.contrast for stack in stacks(files)] == ["no", "yes", "yes"]
    edit(files, ContrastBolusStartTime=None)
    assert [stack.contrast for stack in stacks(files)] == ["unknown", "yes", "yes"]


def test_a_sites_overrides_win_in_their_order(tmp_path):
    files = write(tmp_path, description="Sekvens 7")
    overrides = [
        KindOverride(description="sekvens", manufacturer="canon", kind="t2"),
        KindOverride(description=r"^sekvens \d", kind="Water"),
        KindOverride(manufacturer="siemens", kind="fat", contrast=True),
    ]
    (stack,) = stacks(files, overrides=overrides)
    assert (stack.kind, stack.fat_suppressed, stack.contrast) == (Kind.WATER, True, "yes")
    assert "override" in stack.kind_reason


@pytest.mark.parametrize(
    "fields", [{"kind": "t1"}, {"description": "x"}, {"description": "(", "kind": "t1"}]
)
def test_an_override_that_cannot_work_is_refused(fields):
    with pytest.raises(ValidationError):
        KindOverride(**fields)
