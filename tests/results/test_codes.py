import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.sr._concepts_dict import concepts as standard
from scipy.spatial.distance import pdist

from pipelines import codes
from pipelines.imaging.grid import Grid, Mask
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


@given(st.integers(0, 1000), st.sampled_from([(1, 300, 9), (4, 5, 6), (14, 24, 9)]))
def test_longest_diameter_is_the_farthest_pair_on_a_tilted_uneven_grid(seed, shape):
    random = np.random.default_rng(seed)
    depths = np.cumsum(random.uniform(1, 6, shape[0]))
    origins = np.outer(depths, [0, 0.3, 1])
    grid = Grid(origins, np.array([0, 0.7, 0]), np.array([1.1, 0, 0]), *shape[1:])
    voxels = random.random(shape) < 0.4
    expected = pdist(grid.to_patient(np.argwhere(voxels))).max()
    assert codes.longest_diameter(Mask.of(voxels, grid)).value == pytest.approx(expected)


def test_a_lone_voxel_is_one_pixel_long_and_nothing_has_no_length():
    grid = Grid.axial((2, 2, 2), (5, 0.5, 0.5))
    assert codes.longest_diameter(Mask.of(np.ones((1, 1, 1)), grid)).value == 0.5
    assert codes.longest_diameter(Mask.of(np.zeros((1, 1, 1)), grid)).value == 0
