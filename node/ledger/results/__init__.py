"""The rules for a result: what it rests on, when it is sent, and when it is called back.

Start with `standing`, which says when a result gives way.
"""

__all__ = ["files", "forgotten", "messages", "recalls", "releases", "standing"]
