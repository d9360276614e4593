"""Outside judges of DICOM objects: dicom3tools, PixelMed and dcmqi.

Each `*_errors` function returns the judge's error lines, so a test asserts that the list is empty.
"""

import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom.datadict import dictionary_description

from pipelines.dicom.source import INHERITED

_DCMQI = Path(sys.executable).parent
_SR_VALIDATOR = [
    "java",
    "-XX:TieredStopAtLevel=1",  # a short run is over before the optimising compiler pays
    "-XX:+UseSerialGC",
    "-Xss16m",
    "-Djdk.xml.xpathExprOpLimit=0",
    "-Djdk.xml.xpathExprGrpLimit=0",
    "-Djdk.xml.xpathTotalOpLimit=0",
    "-cp",
    "/usr/share/java/pixelmed.jar",
    "com.pixelmed.validate.DicomSRValidator",
]


def _run(*words):
    done = subprocess.run(
        list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    return done.returncode, done.stdout.decode(errors="replace").splitlines()


def _errors(lines):
    return [line for line in lines if re.search(r"(^| - )(Error|Abort)\b", line)]


def dciodvfy_errors(path, source=None):
    """What breaks the object's definition.

    With `source`, a file of the study, an error is left out only if it is about a patient or study
    attribute that results copy and the source has the very same error.
    """
    status, lines = _run("dciodvfy", path)
    # One line only sums up others that name the attribute.
    errors = [error for error in _errors(lines) if "dataset contains invalid data" not in error]
    assert status == 0 or errors, lines
    inherited = _inheritable_errors(Path(source)) if source else ()
    return [error for error in errors if error not in inherited]


@cache
def _inheritable_errors(source):
    names = [*INHERITED, *map(dictionary_description, INHERITED)]
    return {error for error in dciodvfy_errors(source) if any(name in error for name in names)}


def dcentvfy_errors(results, sources=()):
    """Where the results disagree with each other or the sources on patient, study or series.

    Disagreements that the sources have among themselves are not counted.
    """
    results = [str(path) for path in results]
    among_sources = _errors(_run("dcentvfy", *sources)[1]) if sources else []
    disputed = {name for error in among_sources for name in re.findall(r"Element=<(\w+)>", error)}
    return [
        error
        for error in _errors(_run("dcentvfy", *sources, *results)[1])
        if any(path in error for path in results)
        and not disputed.intersection(re.findall(r"Element=<(\w+)>", error))
    ]


def sr_validator_errors(path):
    """What breaks a report's or key object selection's templates. It takes several seconds."""
    _, lines = _run(*_SR_VALIDATOR, path)
    assert any("Found Root Template" in line for line in lines), lines
    assert any("IOD validation complete" in line for line in lines), lines
    return _errors(lines)


def result_errors(results, sources):
    """dciodvfy on each result file and dcentvfy on all, beside files of their study."""
    errors = [error for path in results for error in dciodvfy_errors(path, sources[0])]
    return errors + dcentvfy_errors(results, sources)


def dcmqi_segments(seg_path, folder):
    """Each segment as dcmqi reads it: {number: (its description, a SimpleITK image)}."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    status, lines = _run(
        _DCMQI / "segimage2itkimage", "--inputDICOM", seg_path, "--outputDirectory", folder
    )
    assert status == 0, lines
    groups = json.loads((Path(folder) / "meta.json").read_text())["segmentAttributes"]
    return {
        each["labelID"]: (each, sitk.ReadImage(Path(folder) / f"{file}.nrrd") == each["labelID"])
        for file, group in enumerate(groups, 1)
        for each in group
    }


def voxel_centres_mm(image):
    """The patient positions of a SimpleITK image's non-zero voxels."""
    indices = np.argwhere(sitk.GetArrayViewFromImage(image))[:, ::-1]
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return indices @ axes.T + image.GetOrigin()


def dice_with(image, mask):
    """Dice between a segment that dcmqi read and a `Mask`, matched by patient position."""
    indices = np.rint(mask.grid.to_index(voxel_centres_mm(image))).astype(int)
    inside = ((indices >= 0) & (indices < mask.grid.shape)).all(axis=1)
    shared = np.count_nonzero(mask.full()[tuple(indices[inside].T)])
    return 2 * shared / (len(indices) + np.count_nonzero(mask.voxels))


def dcmqi_measurements(sr_path, folder):
    """A report's measurement groups as dcmqi reads them."""
    out = Path(folder) / "measurements.json"
    status, lines = _run(_DCMQI / "tid1500reader", "--inputDICOM", sr_path, "--outputMetadata", out)
    assert status == 0, lines
    return json.loads(out.read_text())["Measurements"]


def dcmqi_map(map_path, folder):
    """A parametric map as dcmqi reads it, a SimpleITK image."""
    status, lines = _run(
        _DCMQI / "paramap2itkimage", "--inputDICOM", map_path, "--outputDirectory", folder
    )
    assert status == 0, lines
    return sitk.ReadImage(Path(folder) / "pmap.nrrd")
