"""Structures derived from a lesion are not lesions, and the result says what was left out."""

import pytest

from pipelines.phantoms.annotations import write_rtstruct
from pipelines.regions.labels import DEFAULT_NAMES
from pipelines.regions.outlining import outline_lesions
from tests.support.regions import LEFT, RIGHT, ball, on_day

DERIVED = """
GTV+5mm, GTV + 0.5 cm, GTVp+3, GTV_T+10, GTV_5mm, GTV-3mm, GTV 1cm, 5mm_GTV, GTVplus5, Tumour+5,
Lesion 1 + 5 mm, GTV_exp, GTVexp5, GTV expanded, Tumor_dilated, GTV_marg, GTV_Ring, GTVring,
RingGTV, Ring_GTV_2, GTV shell, Tumour rim, GTV_opt, zGTV, z_GTV, ITV_tumor, perilesional,
Kidney_R-GTV, Lungs - GTV, Brain-GTVs, Parotid_L-GTVn, Lung_sub_GTV, LungSubGTV,
Liver_minus_tumour, Liver w/o tumour, non-tumour liver, Skin-GTV, Lung_L_-_GTV
"""
LESIONS = """
GTV, GTV-1, GTV-P, GTVn_L, GTV_5000, GTV_Mass_MR_T1, PET-GTV, MR-GTV, 1-GTV, L-GTV, GTVp+GTVn,
Lesion 12 mm, Nodule 8mm, Liver-lesion, ring-enhancing lesion, Tumour T1+C, ER+ tumour,
Subcutaneous lipoma, Primary tumour, Optic nerve tumour, GTV_expert, GTV_primary, Lesion-2,
Target-lesion, GTVp-GTVn
"""


def split(names):
    return [name.strip() for name in names.split(",")]


def test_margins_rings_and_subtractions_are_not_lesions():
    assert [name for name in split(DERIVED) if DEFAULT_NAMES.is_lesion(name)] == []
    assert not DEFAULT_NAMES.is_lesion("GTV x", "AVOIDANCE")


def test_names_that_only_resemble_them_are():
    assert [name for name in split(LESIONS) if not DEFAULT_NAMES.is_lesion(name)] == []


def outlined(scene, *files):
    paths = [
        write_rtstruct(scene.path(), scene.axial, masks, created=on_day(day))
        for day, masks in enumerate(files, 1)
    ]
    return outline_lesions(scene.find(*paths), scene.axial, scene.axial.load())


@pytest.mark.parametrize(
    ("label", "derived", "mask"),
    [
        ("GTV", "GTV+5mm", ball()),
        ("GTV", "GTV_05", ball()),
        ("GTV", "Kidney_R-GTV", ball(RIGHT, 10)),
        ("Tumour", "Liver-Tumour", ball(RIGHT, 10)),
    ],
)
def test_the_lesion_itself_is_measured_and_the_other_is_named(scene, label, derived, mask):
    found = outlined(scene, {derived: mask, label: ball(LEFT, 7)})
    assert [(one.label, one.mask.volume_ml) for one in found.lesions] == [
        (label, ball(LEFT, 7).volume_ml)
    ]
    (note,) = found.notes
    assert f"'{derived}'" in note


def test_a_displaced_outline_is_named_with_its_volume(scene):
    old, new = ball(), ball(LEFT, 7)
    assert outlined(scene, {"Mass": old}, {"Tumour": new}).notes == (
        f"The outline 'Mass' ({old.volume_ml:.2f} mL) was left out: "
        f"it overlaps 'Tumour' ({new.volume_ml:.2f} mL), which is newer.",
    )
