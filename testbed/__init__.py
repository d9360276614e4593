"""What the tests, benchmarks, validation studies and scripts share. It is not installed.

Servers and their clients: `service`, `orthanc`, `dcmtk`, `recorder`, `cli`, `ports`, `history`.
Reference implementations: `pyradiomics`, `stochtree`, `itk`.
Inputs with a known answer: `data`, `lesions`, `rescans`, `shading`, `habitats`.
"""
