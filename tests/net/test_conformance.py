from pydicom.uid import UID_dictionary

from node.net.classes import is_storage_class
from tests.net.conformance import PAGE, STORAGE_ROOT, with_blocks


def test_the_conformance_lists_are_current():
    page = PAGE.read_text()
    assert page == with_blocks(page), "run `python -m tests.net.conformance`"


def test_the_stated_rule_gives_the_storage_classes_that_are_accepted():
    stated = {
        uid
        for uid, (name, *_) in UID_dictionary.items()
        if uid.startswith(f"{STORAGE_ROOT}.") and "Storage" in name
    }
    assert len(stated) > 150 and all(map(is_storage_class, stated))
    others = {uid for uid in UID_dictionary if not uid.startswith(STORAGE_ROOT)}
    assert {*filter(is_storage_class, others)} == {f"1.2.840.10008.5.1.4.34.{n}" for n in (7, 10)}
