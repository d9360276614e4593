"""The rules for what a study holds: arrivals, rejections, copies, retention and erasure.

Start with `arrivals`, and then `holdings`.
"""

__all__ = ["arrivals", "erasure", "holdings", "marks", "receiving", "retention"]
