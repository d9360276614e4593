"""The web server: pages, the JSON API, the metrics and STOW-RS. It holds HTTP and nothing else.

Its routes call `node.admin`, `node.models` and the ledger's commands. Start with `app`.
"""

__all__ = ["app", "service"]
