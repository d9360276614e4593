"""PyRadiomics' feature classes, as compiled kernels over a region's `discretisation`."""

__all__ = ["classes", "discretisation", "first_order", "glcm", "glrlm_glszm_gldm", "shape"]
