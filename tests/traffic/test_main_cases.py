"""The sequences that matter most, each after both pipelines have answered."""

import pytest

GOOD_RESULT_STANDS = {
    "a report on day 35": [("expire",), ("report",)],
    "another encoding": [("re_encode", "study", "rle"), ("re_encode", "prior", "private tag")],
    "another encoding on day 35": [("expire",), ("re_encode", "study", "implicit")],
    "a stray": [("stray", True), ("settle",), ("push",)],
    "a prior that is not there": [("command", "no prior", "change")],
    "an outage while comparing again": [("command", "latest prior", "change"), ("outage", 5)],
    "our results come back": [("echo",)],
}
WRONG_RESULT_GOES = {
    "a rejected slice": [("reject", "one image")],
    "a rejected prior slice": [("reject", "prior")],
    "all images rejected, then corrected": [
        *(("reject", "images"), ("settle",)),
        ("correct", False, "outline"),
    ],
    "an outline drawn anew": [("reject", "outline"), ("settle",), ("draw", 7)],
    "a rejection on day 35": [("expire",), ("reject", "one image")],
    "a corrected patient, resent": [("correct", False, "study")],
    "a corrected patient, outlined": [("correct", True, "outline")],
}


@pytest.mark.parametrize("case", [*GOOD_RESULT_STANDS, *WRONG_RESULT_GOES])
def test_the_pacs_ends_with_the_right_results(case, new_site):
    site = new_site()
    site.push("study", "sum")
    site.push("study", "change")
    site.settle()
    for event, *arguments in (GOOD_RESULT_STANDS | WRONG_RESULT_GOES)[case]:
        getattr(site, event)(*arguments)
    site.settle()
    assert bool(site.pacs.rejected) == (case in WRONG_RESULT_GOES)


def test_a_comparison_is_made_once_a_long_outage_ends(new_site):
    site = new_site()
    site.push("study", "change")
    site.outage(9000)
    site.settle()
