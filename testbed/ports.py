import itertools
import os
import socket

# Below the ports that the system hands to outgoing connections, and apart for each process.
_candidates = (10_000 + (os.getpid() * 211 + step) % 22_000 for step in itertools.count())


def free_port():
    for port in _candidates:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
