"""The usual research script for one study: SimpleITK's N4, PyRadiomics and highdicom."""

import warnings
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.sr.codedict import codes
from skimage.draw import polygon2mask

from testbed.pyradiomics import extractor, usual_n4


def usual_script(series: Path, structures: Path, name: str, out: Path) -> float:
    """Write a SEG and an SR, and give the lesion's volume in mL."""
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series))
    image = sitk.ReadImage(files)
    mask = _rasterised(pydicom.dcmread(structures), name, image)
    corrected = usual_n4(image)
    volume_ml = extractor()(corrected, mask)["original_shape_VoxelVolume"] / 1000
    with warnings.catch_warnings(action="ignore"):
        _write([pydicom.dcmread(file) for file in files], mask, name, volume_ml, out)
    return volume_ml


def _rasterised(structures: pydicom.Dataset, name: str, image: sitk.Image) -> sitk.Image:
    number = next(
        roi.ROINumber for roi in structures.StructureSetROISequence if roi.ROIName == name
    )
    roi = next(roi for roi in structures.ROIContourSequence if roi.ReferencedROINumber == number)
    voxels = np.zeros(image.GetSize()[::-1], dtype=np.uint8)
    for contour in roi.ContourSequence:
        points = np.reshape(contour.ContourData, (-1, 3)).astype(float).tolist()
        indices = np.array([image.TransformPhysicalPointToContinuousIndex(p) for p in points])
        voxels[round(indices[0, 2])] ^= polygon2mask(voxels.shape[1:], indices[:, 1::-1])
    mask = sitk.GetImageFromArray(voxels)
    mask.CopyInformation(image)
    return mask


def _write(
    sources: list[pydicom.Dataset], mask: sitk.Image, name: str, volume_ml: float, out: Path
) -> None:
    def identity(number: int) -> dict[str, object]:
        uids = {"series_instance_uid": hd.UID(), "sop_instance_uid": hd.UID()}
        return uids | {"series_number": number, "instance_number": 1, "manufacturer": "script"}

    segment = hd.seg.SegmentDescription(1, name, codes.SCT.Tissue, codes.SCT.Neoplasm, "MANUAL")
    seg = hd.seg.Segmentation(
        sources,
        sitk.GetArrayFromImage(mask),
        "BINARY",
        [segment],
        manufacturer_model_name="script",
        software_versions="1",
        device_serial_number="1",
        **identity(100),
    )
    seg.save_as(out / "seg.dcm")
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(hd.UID(), name),
        referenced_segment=hd.sr.ReferencedSegment(
            seg.SOPClassUID,
            seg.SOPInstanceUID,
            1,
            source_series=hd.sr.SourceSeriesForSegmentation(sources[0].SeriesInstanceUID),
        ),
        measurements=[
            hd.sr.Measurement(codes.SCT.Volume, volume_ml, hd.sr.CodedConcept("ml", "UCUM", "mL"))
        ],
    )
    report = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(), codes.SCT.ImagingProcedure, [group]
    )
    sr = hd.sr.Comprehensive3DSR([*sources, seg], report[0], **identity(101))
    sr.save_as(out / "sr.dcm")
