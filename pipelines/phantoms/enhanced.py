"""The attributes of Enhanced MR and CT objects (PS3.3 A.36.2, A.38.1)."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from pydicom import Dataset

from pipelines.identity import derived_uid
from pipelines.imaging.study import Kind
from pipelines.phantoms.protocols import PROTOCOLS
from pipelines.phantoms.series import Image
from pipelines.phantoms.writing import dataset_of, decimals, plane_attributes

_FLAVOURS = {
    Kind.CT: ("VOLUME", "NONE"),
    Kind.DWI: ("DIFFUSION", "ISOTROPIC"),
    Kind.ADC: ("DIFFUSION", "ADC"),
    Kind.WATER: ("DIXON", "WATER"),
    Kind.FAT: ("DIXON", "FAT"),
}
_PRESENTATION = {
    "PixelPresentation": "MONOCHROME",
    "VolumetricProperties": "VOLUME",
    "VolumeBasedCalculationTechnique": "NONE",
}
_MAGNITUDE = {"ComplexImageComponent": "MAGNITUDE", "AcquisitionContrast": "UNKNOWN"}
_STACK_ID, _IN_STACK_POSITION, _FRAME_CONTENT = 0x00209056, 0x00209057, 0x00209111


def enhanced_attributes(
    images: Sequence[Image],
    scalings: Sequence[Dataset],
    started: datetime,
    injected: datetime | None,
) -> Dataset:
    """Builds the attributes and functional groups that hold these images in one object."""
    is_ct = images[0].kind is Kind.CT
    types = zip(*map(_frame_type, images), strict=True)
    organisation = derived_uid("phantom dimensions")
    anatomy = _item(FrameLaterality="U", AnatomicRegionSequence=_code("38266002", "Entire body"))
    shared = _item(FrameAnatomySequence=anatomy)
    dataset = dataset_of(
        ImageType=[values[0] if len(set(values)) == 1 else "MIXED" for values in types],
        **_PRESENTATION,
        **({} if is_ct else _MAGNITUDE),
        ContentQualification="RESEARCH",
        BurnedInAnnotation="NO",
        LossyImageCompression="00",
        PresentationLUTShape="IDENTITY",
        AcquisitionContextSequence=[],
        NumberOfFrames=sum(image.volume.grid.shape[0] for image in images),
        DimensionOrganizationSequence=_item(DimensionOrganizationUID=organisation),
        DimensionIndexSequence=[
            dataset_of(
                DimensionOrganizationUID=organisation,
                DimensionIndexPointer=pointer,
                FunctionalGroupPointer=_FRAME_CONTENT,
            )
            for pointer in (_STACK_ID, _IN_STACK_POSITION)
        ],
        SharedFunctionalGroupsSequence=shared,
        PerFrameFunctionalGroupsSequence=[],
    )
    if is_ct:
        shared[0].IrradiationEventIdentificationSequence = _item(
            IrradiationEventUID=derived_uid("phantom irradiation", started)
        )
    else:
        dataset.update(dataset_of(ApplicableSafetyStandardAgency="IEC", MagneticFieldStrength=1.5))
    if injected:
        dataset.ContrastBolusAgentSequence = _code(
            "385420005",
            "Contrast media",
            ContrastBolusAgentNumber=1,
            ContrastBolusAdministrationRouteSequence=_code("47625008", "Intravenous route"),
            ContrastBolusIngredientCodeSequence=[],
            ContrastBolusVolume=None,
            ContrastBolusIngredientConcentration=None,
        )
    for number, (image, scaling) in enumerate(zip(images, scalings, strict=True), 1):
        acquired = started + timedelta(seconds=image.after_s)
        groups = _image_groups(image, scaling)
        if injected:
            groups["ContrastBolusUsageSequence"] = _item(
                ContrastBolusAgentNumber=1,
                ContrastBolusAgentAdministered="YES" if acquired > injected else "NO",
                ContrastBolusAgentDetected=None,
                ContrastBolusAgentPhase=None,
            )
        for place, origin_mm in enumerate(image.volume.grid.origins_mm, 1):
            content = _item(
                StackID=str(number),
                InStackPositionNumber=place,
                DimensionIndexValues=[number, place],
                FrameAcquisitionDateTime=f"{acquired:%Y%m%d%H%M%S}",
            )
            position = _item(ImagePositionPatient=decimals(origin_mm))
            dataset.PerFrameFunctionalGroupsSequence.append(
                dataset_of(FrameContentSequence=content, PlanePositionSequence=position, **groups)
            )
    return dataset


def _image_groups(image: Image, scaling: Dataset) -> dict[str, Any]:
    plane = plane_attributes(image.volume.grid)
    orientation = plane.pop("ImageOrientationPatient")
    transformation = dataset_of(RescaleIntercept=0, RescaleSlope=1, RescaleType="US")
    transformation.update(scaling)
    groups = {
        "PlaneOrientationSequence": _item(ImageOrientationPatient=orientation),
        "PixelMeasuresSequence": _item(**plane),
        "PixelValueTransformationSequence": [transformation],
    }
    frame_type = {"FrameType": _frame_type(image), **_PRESENTATION}
    if image.kind is Kind.CT:
        return groups | {"CTImageFrameTypeSequence": _item(**frame_type)}
    protocol = PROTOCOLS[image.kind]
    modifier = _item(
        InversionRecovery="YES" if protocol.inversion_time_ms else "NO",
        SpectrallySelectedExcitation="WATER" if image.fat_suppressed else "NONE",
        FlowCompensation="NONE",
        T2Preparation="NO",
        SpatialPresaturation="NONE",
        PartialFourier="NO",
        ParallelAcquisition="NO",
    )
    if protocol.inversion_time_ms:
        modifier[0].InversionTimes = protocol.inversion_time_ms
    if image.kind in (Kind.DWI, Kind.ADC):
        groups["MRDiffusionSequence"] = _item(DiffusionDirectionality="ISOTROPIC")
        if image.b_value is not None:
            groups["MRDiffusionSequence"][0].DiffusionBValue = image.b_value
    return groups | {
        "MRImageFrameTypeSequence": _item(**frame_type, **_MAGNITUDE),
        "MRTimingAndRelatedParametersSequence": _item(
            RepetitionTime=protocol.repetition_time_ms,
            FlipAngle=protocol.flip_angle_deg,
            EchoTrainLength=1,
            RFEchoTrainLength=1,
            GradientEchoTrainLength=1,
            SpecificAbsorptionRateSequence=_item(
                SpecificAbsorptionRateDefinition="IEC_WHOLE_BODY", SpecificAbsorptionRateValue=0
            ),
            OperatingModeSequence=_item(OperatingModeType="RF", OperatingMode="IEC_NORMAL"),
        ),
        "MREchoSequence": _item(EffectiveEchoTime=protocol.echo_time_ms),
        "MRModifierSequence": modifier,
    }


def _frame_type(image: Image) -> list[str]:
    # An ORIGINAL object would have to state coils, gradients and much else that a phantom lacks.
    return ["DERIVED", "PRIMARY", *_FLAVOURS.get(image.kind, ("VOLUME", "NONE"))]


def _item(**attributes: Any) -> list[Dataset]:
    return [dataset_of(**attributes)]


def _code(value: str, meaning: str, **attributes: Any) -> list[Dataset]:
    return _item(CodeValue=value, CodingSchemeDesignator="SCT", CodeMeaning=meaning, **attributes)
