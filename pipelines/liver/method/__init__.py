"""Rules that find the liver and its enhancement on a coarse `survey`, and tell a simple `cyst`."""

__all__ = ["cyst", "enhancement", "organs", "parenchyma", "sampling", "survey"]
