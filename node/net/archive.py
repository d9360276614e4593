"""Opens the PACS for query and retrieval. Each protocol is imported only where it is used."""

from node.config import Settings
from node.config.peer import Peer
from node.net.query_retrieve import Archive


def archive_at(peer: Peer, own_ae_title: str) -> Archive:
    """The archive at a peer, by the protocol that its address names."""
    if peer.is_web:
        from node.net.web.archive import WebArchive

        return WebArchive(peer, own_ae_title)
    from node.net.dimse.archive import DimseArchive

    return DimseArchive(peer, own_ae_title)


def archive_for(settings: Settings) -> Archive | None:
    """The configured PACS, or None if none may be queried."""
    pacs = settings.queried_pacs
    return archive_at(pacs, settings.receive.ae_title) if pacs else None
