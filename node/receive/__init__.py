"""Takes objects in: pushed by C-STORE or STOW-RS, or fetched from the PACS.

Start with `receiver`, which `listener`, `stow` and `fetching` all feed. It syncs each object
before answering, and the `indexer` then records it in the ledger. `service` is the process.
"""

__all__ = ["fetching", "listener", "receiver", "service", "stow", "uploads"]
