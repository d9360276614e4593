"""PyRadiomics' image types, each computed only where the lesion is. Start at `images.filtered`."""

__all__ = ["images", "laplacian", "wavelet"]
