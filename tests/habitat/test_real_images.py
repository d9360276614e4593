"""Faults that ordinary scans have, on real images. `validation` runs more of each kind."""

import pytest

from pipelines.habitat.following.injection import Injection
from testbed.habitat_cases import Calves, breast, called, findings, measured

_DOTAREM = {"ContrastBolusAgent": "Dotarem", "ContrastBolusVolume": 14}


@pytest.fixture(scope="module")
def calves(data, tmp_path_factory):
    return lambda **faults: Calves(**faults).write(data, tmp_path_factory.mktemp("calves"))


@pytest.fixture(scope="module")
def baseline(calves):
    return calves(injection=_DOTAREM)


@pytest.mark.parametrize("numbers", [(1, 2, 2), (1, 2, 3)])
def test_a_pre_contrast_phase_in_a_series_of_its_own_is_found(data, tmp_path, numbers):
    found = findings(breast(data, tmp_path / "study", numbers))
    assert measured(found)["enhancing"] > 95
    assert measured(found, "mean_enhancement_fraction")["enhancing"] == pytest.approx(
        0.36, abs=0.03
    )
    captions = [panel.caption for panel in found.key_images[0].panels]
    assert captions[1:4] == ["T1 before contrast", "T1 after contrast", "Subtraction"]


@pytest.mark.parametrize("swap", ["leg", "half", "tumour"])
def test_a_swap_leaves_the_fat_fraction_out_and_invents_no_change(calves, baseline, swap):
    found = findings(calves(later=True, swap=swap), baseline)
    assert "swapped" in found.summary
    assert "fat" not in measured(found)
    assert measured(found)["enhancing"] == pytest.approx(50, abs=5)
    assert found.details["tumours"][0]["maps_compared"] == ["ADC", "enhancement"]
    assert called(found) == {}


def test_a_swap_in_the_dixon_that_gives_the_enhancement_too_withholds_the_habitats(calves):
    found = findings(calves(swap="leg", without="t1", scanner_adc=True))
    assert [region.label for region in found.regions] == ["GTV"]
    assert found.model is None


def test_true_fat_is_no_swap_and_nor_is_one_in_the_other_leg(calves):
    found = findings(calves(swap="other leg", fat_fraction=0.9, enhancement=(0, 0.05)))
    assert measured(found)["fat"] > 95


@pytest.mark.parametrize("spared", [False, True])
def test_a_gain_neither_invents_a_change_nor_hides_one(calves, baseline, spared):
    gain = {"later": True, "gain": 1.18, "gain_spares_noise": spared}
    assert called(findings(calves(**gain), baseline)) == {}
    fallen = findings(calves(**gain, enhancement=(-0.05, 0.32)), baseline)
    assert sorted(called(fallen).items())[0][1] == "smaller"
    assert "shares changed: enhancing" in fallen.report_text


def test_with_the_air_blanked_a_change_must_exceed_the_unknown_gain(calves):
    prior = calves(blank_air=True)
    same = findings(calves(blank_air=True, later=True, normal_rise=0.32), prior)
    assert called(same) == {}
    dead = findings(calves(blank_air=True, later=True, enhancement=(-0.05, 0.15)), prior)
    assert "shares changed: enhancing" in dead.report_text
    for found in (same, dead, findings(prior)):
        assert all("gain is unknown" in text for text in (found.summary, found.report_text))


@pytest.mark.parametrize(("blood", "note"), [("bright", "bright before"), ("silent", "too little")])
def test_blood_is_novel(calves, blood, note):
    found = findings(calves(blood=blood))
    assert measured(found)["novel"] == pytest.approx(28, abs=4)
    assert any(note in one for one in found.notes)


def test_half_the_dose_is_a_caution_and_no_change(calves, baseline):
    halved = calves(later=True, dose=0.5, injection=_DOTAREM | {"ContrastBolusVolume": 7})
    found = findings(halved, baseline)
    assert all("dose differs (14 mL then, 7 now)" in t for t in (found.summary, found.report_text))
    assert called(found) == {}


@pytest.mark.parametrize(
    ("header", "differs"),
    [
        ({"ContrastBolusAgent": "15 ml CLARISCAN"}, None),
        ({"ContrastBolusAgent": "Gd"}, None),
        ({"ContrastBolusAgent": "Gadoterate 7,5ml"}, "dose differs"),
        ({"ContrastBolusAgent": "Gadoteridol"}, "gadoterate then, gadoteridol now"),
    ],
)
def test_an_injection_is_read_as_people_write_it(calves, baseline, header, differs):
    now, before = (Injection.of(s.stacks[-1]) for s in (calves(injection=header), baseline))
    what = now.against(before)[0]
    assert differs in what if differs else what is None
