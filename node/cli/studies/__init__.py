"""The commands that work on DICOM studies: making, fetching, sending and analysing them."""

__all__ = ["analyze", "collect", "import_", "inspect", "phantom", "send"]
