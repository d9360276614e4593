"""Certificates, for the connections that we accept and those that we open."""

import ssl
from pathlib import Path

from node.config.section import Section
from pipelines.errors import InputError

FILE_KEYS = ("certificate", "private_key", "trusted")


class ServerTls(Section):
    """The certificates for connections that we accept."""

    certificate: Path
    private_key: Path | None = None
    """None if it is in the certificate's file."""
    trusted: Path | None = None
    """With it, every sender must show a certificate that one of these signed."""

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        if self.trusted:
            context.verify_mode = ssl.CERT_REQUIRED
        return _loaded(context, self)


class ClientTls(Section):
    """The certificates for connections that we open."""

    certificate: Path | None = None
    private_key: Path | None = None
    trusted: Path | None = None
    """Who may sign the peer's certificate; None means the system's authorities."""
    server_name: str | None = None
    """The name in the peer's certificate, if that is not the host in its address."""

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self.trusted:
            context.load_default_certs()
        return _loaded(context, self)


def _loaded(context: ssl.SSLContext, tls: ServerTls | ClientTls) -> ssl.SSLContext:
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if tls.trusted:
            context.load_verify_locations(tls.trusted)
        if tls.certificate:
            # Without a password OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.certificate, tls.private_key, password="")
    except OSError as error:
        files = ", ".join(str(f) for f in (tls.certificate, tls.private_key, tls.trusted) if f)
        raise InputError(f"The TLS files ({files}) cannot be used: {error}") from None
    return context
