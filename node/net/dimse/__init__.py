"""DIMSE on pynetdicom, and the only code that touches its insides.

Start with `association`. Its subclasses stream C-STORE without pynetdicom's polling threads.
`tests/net/test_fence.py` lists the private names that they use.
"""

__all__ = ["archive", "association"]
