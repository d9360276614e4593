"""Shows the whole service at work on phantoms.

Start with `run`. The results go to the PACS in `stand_in`.
"""

__all__ = ["run"]
