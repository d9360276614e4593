"""Small DICOM objects for tests in which the anatomy does not matter."""

from io import BytesIO

from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid


def series(count=3, *, sop_class=MRImageStorage, side=8, **attributes):
    shared = {
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "PatientName": "Marigold^Quentin",
        "PatientID": "MRN-73519",
        "PatientBirthDate": "19610203",
        "PatientSex": "M",
        "StudyDate": "20240506",
        "StudyTime": "070809",
        "StudyDescription": "MR thigh",
        "AccessionNumber": "ACC-55012",
        "Modality": "MR",
    }
    return [_image(number, sop_class, side, shared | attributes) for number in range(count)]


def non_images(count, sop_class, **attributes):
    """A series with no pixels, such as a spectrum or a scanner's own notes."""
    datasets = series(count, sop_class=sop_class, **attributes)
    for dataset in datasets:
        del dataset[0x00280000:]
    return datasets


def _image(number, sop_class, side, attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, generate_uid()
    dataset.InstanceNumber = number + 1
    dataset.ImagePositionPatient = [0, 0, 2 * number]
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.PixelSpacing = [1, 1]
    dataset.Rows = dataset.Columns = side
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
    dataset.PixelRepresentation = 0
    dataset.PixelData = bytes([number % 256, 1]) * side**2
    dataset.update(attributes)
    return dataset


def encoded(dataset):
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


def written(folder, datasets):
    """The folder, with a file for each."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets):
        (folder / f"{number:05}.dcm").write_bytes(encoded(dataset))
    return folder
