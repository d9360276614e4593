"""Reads images and label maps from NIfTI, NRRD and MetaImage files."""

import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from pipelines.batch.headers import ImageFile, check_size, grid_of
from pipelines.batch.nifti import read_nifti
from pipelines.batch.picking import Pick, Structure, StructureQuery, pick
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.texture.preparation import IntegerVolume

Source: TypeAlias = Path | sitk.Image

_NIFTI = (".nii", ".nii.gz", ".nii.bz2", ".hdr")
_ITK_READERS = {
    **dict.fromkeys((".nrrd", ".nhdr"), "NrrdImageIO"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImageIO"),
}
_MAX_STRUCTURES = 5000


def is_image_file(path: Path) -> bool:
    """Tells from its name whether a file is NIfTI, NRRD or MetaImage."""
    return path.name.lower().endswith((*_NIFTI, *_ITK_READERS))


def read_image(source: Source) -> Volume:
    """Reads a NIfTI, NRRD, MetaImage or SimpleITK image that has one value for each voxel."""
    file = _read(source, "image")
    if file.values.shape[3] > 1 or file.values.dtype.kind == "c":
        raise InputError("the image has colours or several values for each voxel")
    values = file.values[..., 0]
    if values.dtype.kind in "iu":
        return IntegerVolume(values, file.grid, values.dtype)
    # Double precision is kept where the file has it: rounding would move voxels between bins.
    return Volume(values.astype(np.result_type(values, np.float32), copy=False), file.grid)


def read_label(source: Source, query: StructureQuery) -> tuple[Mask, Pick]:
    """The structure that `query` picks, by its value or by its name in a 3D Slicer segmentation."""
    file = _read(source, "mask")
    # Most of a mask is empty slices, which are quicker to count than to search for labels.
    filled = np.flatnonzero([np.count_nonzero(plane) for plane in file.values]).tolist() or [0]
    labels = _whole_numbers(file.values[filled[0] : filled[-1] + 1], file.value_step)
    if (query.channel or 0) >= labels.shape[3]:
        raise InputError(f"the mask has no channel {query.channel}")
    if not (structures := _structures(file, labels)):
        raise InputError("the mask is empty")
    picked = pick(query, structures, default_number=1)
    chosen = structures[picked.index]
    inside = labels[..., chosen.channel] == chosen.number
    return Mask.of(inside, file.grid, (filled[0], 0, 0)), picked


def beside(mask: Mask, image: Grid) -> Mask:
    """A mask file's voxels, on the image's very grid if only rounding tells the two apart."""
    own = mask.grid
    if own.shape != image.shape or own.matches(image, tolerance_mm=1e-4):
        return mask
    if own.matches(image, tolerance_mm=min(image.spacing_mm) / 10):
        return Mask(mask.voxels, image, mask.corner)
    steps_mm = np.abs([own.normal * own.spacing_mm[0], own.row_step_mm, own.column_step_mm])
    if not own.origins_mm[0].any() and np.array_equal(steps_mm, np.eye(3)[::-1]):
        raise InputError("the mask was saved without the image's spacing, origin and axes")
    return mask


def _whole_numbers(stored: NDArray[Any], step: float) -> NDArray[Any]:
    """Saved as scaled integers, a 1 comes back as 0.99999994 or 1.004. NaN is background."""
    if stored.dtype.kind in "iu":
        return stored
    filled = np.abs(stored) > 0
    values = stored[filled]
    whole = np.rint(values.real)
    tolerance = 1e-3 + min(step, 0.5) * 0.6
    if not (np.abs(whole) < 2**31).all() or (np.abs(values - whole) > tolerance).any():
        if (values != values[0]).any():
            raise InputError("the mask holds fractions, as a probability map does; threshold it")
        whole[:] = 1
    labels = np.zeros(stored.shape, dtype=np.int32)
    labels[filled] = whole
    return labels


def _structures(file: ImageFile, labels: NDArray[Any]) -> list[Structure]:
    """Each value in each channel, and each segment that 3D Slicer names, even an empty one."""
    names: dict[tuple[int, int], str] = {}
    for key, name in file.fields.items():
        if found := re.fullmatch(r"Segment(\d{1,4})_Name", key):
            # Before Slicer 4.11, each segment was the ones in a layer of its own.
            layer = file.fields.get(f"Segment{found[1]}_Layer", found[1]).strip()
            value = file.fields.get(f"Segment{found[1]}_LabelValue", "1").strip()
            if not (layer.isdecimal() and value.isdecimal() and int(layer) < labels.shape[3]):
                raise InputError("the mask's list of segments does not fit its voxels")
            names[int(layer), int(value)] = name.encode(errors="replace").decode().strip()
    for channel in range(labels.shape[3]):
        plane = labels[..., channel]
        for number in np.unique(plane[plane != 0])[: _MAX_STRUCTURES + 1].tolist():
            names.setdefault((channel, number), "")
        if len(names) > _MAX_STRUCTURES:
            raise InputError(f"the mask has over {_MAX_STRUCTURES:,} values, as an image would")
    return [Structure(number, name, channel=at) for (at, number), name in sorted(names.items())]


def _read(path: Source, role: str) -> ImageFile:
    if not isinstance(path, Path):
        check_size(path.GetSize(), path.GetNumberOfComponentsPerPixel(), role)
        return _of_itk(path, role)
    if path.name.lower().endswith(_NIFTI):
        return read_nifti(path, role)
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_ITK_READERS[path.suffix.lower()])
    try:
        reader.ReadImageInformation()
        check_size(reader.GetSize(), reader.GetNumberOfComponents(), role)
        image = reader.Execute()
    except RuntimeError:
        raise InputError(f"the {role} file is damaged, or not what its name says") from None
    return _of_itk(image, role)


def _of_itk(image: sitk.Image, role: str) -> ImageFile:
    keys = image.GetMetaDataKeys()
    fields = {key: image.GetMetaData(key) for key in keys if key.startswith("Segment")}
    if image.GetDimension() > 3:
        image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
    while image.GetDimension() < 3:
        image = sitk.JoinSeries(image)
    shape, axes = image.GetSize()[::-1], np.reshape(image.GetDirection(), (3, 3)).T[::-1]
    spacing_mm, origin_mm = np.array(image.GetSpacing()[::-1]), np.array(image.GetOrigin())
    grid = grid_of(shape, spacing_mm, axes, origin_mm, role)
    return ImageFile(sitk.GetArrayViewFromImage(image).reshape(*shape, -1), grid, fields)
