"""Decides which jobs a settled study needs, and finds what they wait for.

Start with `router`. `polling` and `priors` search the PACS, `checking` keeps a study true to it,
and `stored` reads a study back. Their decisions are recorded by `node.ledger.routing`.
"""

__all__ = ["checking", "polling", "priors", "router", "stored"]
