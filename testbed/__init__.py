"""What the tests, benchmarks, validation studies and scripts share. It is not installed.

Servers and their clients: `service`, `orthanc`, `dcmtk`, `recorder`, `cli`, `ports`, `history`.
Reference implementations: `pyradiomics`, `stochtree`, `itk`.
Inputs with a known answer: `sarcomas`, `lesions`, `rescans`, `cno`, `shading`, `habitats`.
"""

from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
"""The public data, which lies beside the checkout."""
