"""The kernels against published values: IBSI's digital phantom and PyRadiomics' baseline."""

import ast
import csv
import math
from decimal import Decimal

import numpy as np
import pytest

from pipelines.batch.image_files import read_image, read_label
from pipelines.batch.picking import StructureQuery
from pipelines.texture.features.discretisation import DIRECTIONS, Levels, PaddedRegion
from pipelines.texture.features.glcm import cooccurrence_matrix
from pipelines.texture.features.glrlm_glszm_gldm import size_matrices
from pipelines.texture.features.ngtdm import tone_differences
from pipelines.texture.parameters import parameters_of
from pipelines.texture.radiomics import extract_features
from testbed.pyradiomics import disagreements

# For each class, the pattern of IBSI's tags, and pairs of our name and IBSI's.
IBSI = {
    ("shape", "morph_{}"): """MeshVolume volume VoxelVolume vol_approx SurfaceArea area_mesh
        SurfaceVolumeRatio av Sphericity sphericity Maximum3DDiameter diam
        MajorAxisLength pca_maj_axis MinorAxisLength pca_min_axis LeastAxisLength pca_least_axis
        Elongation pca_elongation Flatness pca_flatness""",
    ("firstorder", "stat_{}"): """Mean mean Variance var Skewness skew Kurtosis kurt Median median
        Minimum min 10Percentile p10 90Percentile p90 Maximum max InterquartileRange iqr Range range
        MeanAbsoluteDeviation mad RobustMeanAbsoluteDeviation rmad Energy energy
        RootMeanSquared rms""",
    ("firstorder", "ih_{}"): "Entropy entropy Uniformity uniformity",
    ("glcm", "cm_{}_3D_avg"): """MaximumProbability joint_max JointAverage joint_avg
        SumSquares joint_var JointEntropy joint_entr DifferenceAverage diff_avg
        DifferenceVariance diff_var DifferenceEntropy diff_entr SumEntropy sum_entr
        JointEnergy energy Contrast contrast Id inv_diff Idn inv_diff_norm Idm inv_diff_mom
        Idmn inv_diff_mom_norm InverseVariance inv_var Correlation corr Autocorrelation auto_corr
        ClusterTendency clust_tend ClusterShade clust_shade ClusterProminence clust_prom
        Imc1 info_corr1 Imc2 info_corr2""",
    ("glrlm", "rlm_{}_3D_avg"): """ShortRunEmphasis sre LongRunEmphasis lre
        LowGrayLevelRunEmphasis lgre HighGrayLevelRunEmphasis hgre
        ShortRunLowGrayLevelEmphasis srlge ShortRunHighGrayLevelEmphasis srhge
        LongRunLowGrayLevelEmphasis lrlge LongRunHighGrayLevelEmphasis lrhge
        GrayLevelNonUniformity glnu GrayLevelNonUniformityNormalized glnu_norm
        RunLengthNonUniformity rlnu RunLengthNonUniformityNormalized rlnu_norm RunPercentage r_perc
        GrayLevelVariance gl_var RunVariance rl_var RunEntropy rl_entr""",
    ("glszm", "szm_{}_3D"): """SmallAreaEmphasis sze LargeAreaEmphasis lze
        LowGrayLevelZoneEmphasis lgze HighGrayLevelZoneEmphasis hgze
        SmallAreaLowGrayLevelEmphasis szlge SmallAreaHighGrayLevelEmphasis szhge
        LargeAreaLowGrayLevelEmphasis lzlge LargeAreaHighGrayLevelEmphasis lzhge
        GrayLevelNonUniformity glnu GrayLevelNonUniformityNormalized glnu_norm
        SizeZoneNonUniformity zsnu SizeZoneNonUniformityNormalized zsnu_norm ZonePercentage z_perc
        GrayLevelVariance gl_var ZoneVariance zs_var ZoneEntropy zs_entr""",
    ("gldm", "ngl_{}_3D"): """SmallDependenceEmphasis lde LargeDependenceEmphasis hde
        LowGrayLevelEmphasis lgce HighGrayLevelEmphasis hgce
        SmallDependenceLowGrayLevelEmphasis ldlge SmallDependenceHighGrayLevelEmphasis ldhge
        LargeDependenceLowGrayLevelEmphasis hdlge LargeDependenceHighGrayLevelEmphasis hdhge
        GrayLevelNonUniformity glnu DependenceNonUniformity dcnu
        DependenceNonUniformityNormalized dcnu_norm GrayLevelVariance gl_var
        DependenceVariance dc_var DependenceEntropy dc_entr""",
    ("ngtdm", "ngt_{}_3D"): """Coarseness coarseness Contrast contrast Busyness busyness
        Complexity complexity Strength strength""",
}


def read_case(image_path, mask_path):
    return read_image(image_path), read_label(mask_path, StructureQuery())[0]


def test_the_ibsi_digital_phantom(data):
    folder = data / "ibsi-digital-phantom"
    case = read_case(folder / "nifti/image/phantom.nii.gz", folder / "nifti/mask/mask.nii.gz")
    found = extract_features(*case, parameters_of({"setting": {"binWidth": 1}}))
    ours = {name.removeprefix("original_"): value for name, value in found.items()}
    ours["firstorder_Kurtosis"] -= 3  # IBSI's is the excess.
    for axis in ("Major", "Minor", "Least"):  # IBSI's covariance divides by one voxel fewer.
        ours[f"shape_{axis}AxisLength"] *= math.sqrt(74 / 73)
    with (folder / "reference_values.csv").open() as stream:
        published = {row["tag"]: row for row in csv.DictReader(stream, delimiter=";")}
    tags = {
        f"{family}_{name}": pattern.format(tag)
        for (family, pattern), words in IBSI.items()
        for name, tag in zip(words.split()[::2], words.split()[1::2], strict=True)
    }
    assert len(tags) == 101
    for name, tag in tags.items():
        value = Decimal(published[tag]["reference value"])
        third_digit = 10.0 ** (value.adjusted() - 2)
        tolerance = max(float(published[tag]["tolerance"]), third_digit / 2)
        assert ours[name] == pytest.approx(float(value), abs=tolerance), name


def baseline_runs(folder, case):
    """Each published run of a case: its class, the settings that it records, and its features."""
    for path in sorted((folder / "baseline").glob("*.csv")):
        with path.open() as stream:
            rows = {row["featureName"]: row for row in csv.DictReader(stream)}
        recorded = next(row for name, row in rows.items() if name.endswith("_Settings"))
        family = path.stem.removeprefix("baseline_")
        for run in (name for name in recorded if name.partition("_")[0] == case):
            features = {n: float(row[run]) for n, row in rows.items() if n.startswith("original_")}
            yield family, ast.literal_eval(recorded[run]), features


@pytest.mark.parametrize("case", ["brain1", "brain2", "breast1"])
def test_the_pyradiomics_baseline(data, case):
    folder = data / "pyradiomics-baseline"
    volume, mask = read_case(folder / f"{case}_image.nrrd", folder / f"{case}_label.nrrd")
    # The masks of the 2D shapes are not in the folder.
    runs = [run for run in baseline_runs(folder, case) if run[0] != "shape2D"]
    assert len(runs) == 43
    missed = {}
    for family, setting, expected in runs:
        listed = [name.split("_")[2] for name in expected]
        parameters = parameters_of({"setting": setting, "featureClass": {family: listed}})
        missed |= disagreements(extract_features(volume, mask, parameters), expected)
    for name, (found, published) in missed.items():
        # PyRadiomics 3.0.1 itself misses this case's published mesh by as much.
        assert case == "brain1" and any(word in name for word in ("Mesh", "Surface", "Spher"))
        assert found == pytest.approx(published, rel=1e-3)


@pytest.mark.parametrize("case", ["brain1", "brain2", "breast1"])
def test_the_matrices_of_the_pyradiomics_baseline(data, case):
    folder = data / "pyradiomics-baseline"
    volume, mask = read_case(folder / f"{case}_image.nrrd", folder / f"{case}_label.nrrd")
    values = volume.values[mask.box][mask.voxels].astype(float)
    levels = Levels.binned(PaddedRegion(mask.voxels), values, 25)
    pairs = np.dstack([cooccurrence_matrix(levels, offset) for offset in DIRECTIONS[::-1]])
    matrices = size_matrices(levels)
    ours = {
        "glcm": pairs / pairs.sum(axis=(0, 1)),
        "glrlm": matrices.runs[::-1, matrices.runs.any(axis=(0, 2))].T,
        "glszm": matrices.zones.T,
        "gldm": matrices.dependence[matrices.dependence.any(axis=1)].T,
        "ngtdm": np.transpose([levels.counts, tone_differences(levels, DIRECTIONS), levels.greys]),
    }
    for family, matrix in ours.items():
        np.testing.assert_allclose(matrix, np.load(folder / f"baseline/{case}_{family}.npy"))
