"""Decides which jobs a settled study needs, and finds what they wait for.

Start with `router`. `polling` and `priors` search the PACS, `checking` keeps a study true to it,
`forgotten` finds results there that the ledger lost, and `stored` reads a study back. Their
decisions are recorded by `node.ledger`.
"""

__all__ = ["checking", "forgotten", "polling", "priors", "router", "stored"]
