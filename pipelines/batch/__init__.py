"""Radiomic features for a table of images and masks, behind `coread features`.

Start at `table.write_features`. `cases` loads a row, and `studies` makes a study of one.
"""

__all__ = ["cases", "dicom_cases", "image_files", "picking", "recipe", "studies", "table"]
