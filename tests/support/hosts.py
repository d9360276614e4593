"""Several hosts on one machine, as network namespaces that no other network is joined to."""

import ctypes
import os
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

HUB_ADDRESS = "10.77.0.1"

_CLONE_NEWNET = 0x40000000


def _ip(words):
    done = subprocess.run(["ip", *words.split()], capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"ip {words}, which needs root: {done.stderr}"


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(os.strerror(ctypes.get_errno()))


class Host:
    def __init__(self, namespace, address):
        self.namespace, self.address = namespace, address

    def ip(self, words):
        _ip(f"-n {self.namespace} {words}")

    @contextmanager
    def inside(self):
        """The sockets, threads and processes that this thread makes meanwhile are the host's."""
        with (
            Path("/proc/thread-self/ns/net").open() as before,
            Path("/run/netns", self.namespace).open() as own,
        ):
            _enter(own)
            try:
                yield
            finally:
                _enter(before)


class Network(ExitStack):
    """A `hub` for the servers, with a cable to each host that is added."""

    def __enter__(self):
        self._prefix, self._cables = f"coread-{uuid.uuid4().hex[:8]}", {}
        self.hub = self._host("hub", HUB_ADDRESS)
        self.hub.ip(f"address add {HUB_ADDRESS} dev lo")
        return self

    def add(self, name):
        subnet = f"10.77.{len(self._cables) + 1}"
        host = self._host(name, f"{subnet}.2")
        self._cables[host] = name
        self.hub.ip(f"link add {name} type veth peer name eth0 netns {host.namespace}")
        self.hub.ip(f"address add {subnet}.1/24 dev {name}")
        host.ip(f"address add {host.address}/24 dev eth0")
        host.ip("link set eth0 up")
        self.reconnect(host)
        host.ip(f"route add {HUB_ADDRESS} via {subnet}.1")
        return host

    def cut_off(self, host):
        """Neither end of a connection is told."""
        self.hub.ip(f"link set {self._cables[host]} down")

    def reconnect(self, host):
        self.hub.ip(f"link set {self._cables[host]} up")

    def _host(self, name, address):
        host = Host(f"{self._prefix}-{name}", address)
        _ip(f"netns add {host.namespace}")
        self.callback(_ip, f"netns delete {host.namespace}")
        host.ip("link set lo up")
        return host
