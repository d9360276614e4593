"""`rediss://` against a real redis-server."""

import socket
import subprocess

import pytest
from kombu import pools

from node.config import Settings
from node.errors import TryAgainError
from node.work.broker import Broker, celery_app, queue_of
from pipelines.errors import InputError
from testbed.ports import free_port
from testbed.service import eventually
from tests.support.certificates import self_signed


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its port, its certificate for 127.0.0.1, and somebody else's."""
    folder, port = tmp_path_factory.mktemp("redis"), free_port()
    own, other = self_signed(folder, "redis"), self_signed(folder, "other")
    words = ["redis-server", "--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port)]
    words += ["--tls-cert-file", own["certificate"], "--tls-key-file", own["private_key"]]
    words += ["--tls-auth-clients", "no", "--save", ""]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(words, stdout=subprocess.DEVNULL, cwd=folder) as process:
        try:
            eventually(listens, timeout=30)
            yield {"port": port, "own": own["certificate"], "other": other["certificate"]}
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def new_connections():
    """kombu pools them by address, whatever their TLS options."""
    pools.reset()


def settings(url, server):
    return Settings(work={"broker_url": url.format(**server)})


@pytest.mark.parametrize(
    "url",
    [
        "rediss://127.0.0.1:{port}/0",
        "rediss://127.0.0.1:{port}/0?ssl_ca_certs={other}",
        "rediss://localhost:{port}/0?ssl_ca_certs={own}",
    ],
)
def test_an_unknown_signer_or_another_hosts_certificate_is_refused(server, url):
    broker = Broker(settings(url, server))
    with pytest.raises(TryAgainError, match="certificate verify failed"):
        broker.depths(["alt"])
    with pytest.raises(TryAgainError, match="certificate verify failed"):
        broker.publish(1, "alt", urgent=False)


def test_a_job_travels_when_the_signer_is_named_or_known_to_the_system(server, monkeypatch):
    named = settings("rediss://127.0.0.1:{port}/0?ssl_ca_certs={own}", server)
    Broker(named).publish(7, "alt", urgent=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(server["own"]))
    with celery_app(settings("rediss://127.0.0.1:{port}/0", server)).connection_for_read() as link:
        assert link.default_channel.basic_get(queue_of("alt")).decode()[0] == [7]


@pytest.mark.parametrize("demand", ["none", "CERT_NONE", "Required"])
def test_the_url_cannot_turn_the_check_off(server, demand):
    with pytest.raises(InputError, match="always checks"):
        Broker(settings(f"rediss://127.0.0.1:{{port}}/0?ssl_cert_reqs={demand}", server))
