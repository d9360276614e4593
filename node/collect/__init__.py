"""Builds a pseudonymised research cohort from the PACS.

Start with `cohort`. It fetches through `source`, and `pseudonyms` keeps what `allowed` lists.
"""

__all__ = ["cohort", "keys", "pseudonyms", "source"]
