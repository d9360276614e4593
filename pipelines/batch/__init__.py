"""Radiomic features for a table of images and masks, behind `coread features`.

Start at `table.write_features`. `image_files` and `dicom_cases` load a row's case.
"""

__all__ = ["dicom_cases", "image_files", "picking", "table"]
