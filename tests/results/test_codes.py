import subprocess
import sys

from pydicom.sr._concepts_dict import concepts as standard

from pipelines import codes
from pipelines.regions import concepts


def test_every_written_out_code_is_in_the_standards_dictionary():
    meanings = {}
    for scheme, keywords in standard.items():
        for entries in keywords.values():
            for value, (meaning, _) in entries.items():
                meanings.setdefault((scheme, value), set()).add(meaning.lower())
    ours = [*vars(codes).values(), *vars(concepts).values(), *concepts.SIDES.values()]
    ours = [code for code in ours if isinstance(code, codes.Code)]
    unknown = {
        code.meaning
        for code in ours
        if code.scheme_designator not in ("99COREAD", "UCUM", "RFC5646")
        and code.meaning.lower() not in meanings.get((code.scheme_designator, code.value), ())
    }
    assert len(ours) > 40
    # The first is UMLS, and checked by the SR validator. The second is as highdicom words it.
    assert unknown == {"Qualitative Evaluations", "Source"}


def test_codes_compare_by_value_and_scheme_alone():
    assert codes.Code("4147007", "SCT", "Lump") == codes.MASS
    assert codes.private_code("4147007", "Mass") != codes.MASS


def test_the_router_and_the_command_line_do_not_import_highdicom():
    modules = "node.cli, node.route.router, node.deliver.sender, pipelines.regions.lesions"
    script = f"import sys, {modules}; print({{'pydicom.sr', 'highdicom'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
