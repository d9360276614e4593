"""Whose study it is."""

import pytest

from node.ledger.routing.ownership import Claim, PacsWord, owner_of
from pipelines.imaging.identity import StudyIdentity
from pipelines.imaging.study import Patient


def patient(letter):
    return letter and Patient(letter, "", f"Name^{letter}", None, "")


@pytest.mark.parametrize(
    ("images", "recorded", "vouched", "pacs", "owner"),
    [
        ("BAAA", None, [], None, "A"),
        ("AABB", None, [], None, None),
        ("AABB", None, [], ("B", [2, 3], True), "B"),
        ("AABBBBBBBB", "A", [0, 1], None, "A"),  # a long series was misfiled
        ("BBBBA", "A", [0, 1, 2, 3], None, "B"),  # all but a localiser was sent again
        ("BB", "A", [7, 8], None, "A"),  # strays, after the analysed images expired
        ("AAAAB", "A", [0], ("B", [4], True), "A"),  # the PACS has only the stray
        ("AAAA", "A", [0], ("B", [0, 1, 2, 3], True), "A"),  # only its index differs
        ("AAAA", "A", [0], ("B", [0, 1, 2, 3], False), "B"),
        ("", "A", [0], ("B", [], True), "B"),
    ],
)
def test_the_owner(images, recorded, vouched, pacs, owner):
    claims = [
        Claim(n, StudyIdentity(patient(one), None, "", ""), True) for n, one in enumerate(images)
    ]
    word = pacs and PacsWord(patient=patient(pacs[0]), listed=pacs[1], refetched=pacs[2])
    assert owner_of(claims, patient(recorded), vouched, word) == patient(owner)


def test_what_the_pacs_overruled_does_not_take_the_study_back_while_it_is_silent():
    strays = [
        Claim(n, StudyIdentity(patient("A"), None, "", ""), True, is_stray=True) for n in range(4)
    ]
    assert owner_of(strays, patient("B"), range(4), None) == patient("B")
