"""Copies of files as archives and gateways make them."""

from pydicom import dcmread

from testbed.dcmtk import dcmtk


def converted(files, folder, tool, *options):
    """Each file through one of DCMTK's converters."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in files:
        dcmtk(tool, *options, path, folder / path.name)
    return [folder / path.name for path in files]


def edited(files, folder, edit):
    folder.mkdir(parents=True, exist_ok=True)
    for path in files:
        edit(dataset := dcmread(path))
        dataset.save_as(folder / path.name)
    return [folder / path.name for path in files]


def add_private_tag(dataset, value="routed"):
    dataset.private_block(0x0077, "GATEWAY", create=True).add_new(1, "LO", value)
