"""DCMTK's tools. pynetdicom installs others under the same names."""

import os
import shutil
import subprocess
from pathlib import Path

ENVIRONMENT = os.environ | {"TCP_NODELAY": "1"}


def tool(name):
    dump = shutil.which("dcmdump")
    assert dump, "these tests need DCMTK"
    return str(Path(dump).with_name(name))


def dcmtk(name, *arguments, check=True):
    done = subprocess.run(
        [tool(name), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=ENVIRONMENT,
        timeout=300,
        check=False,
    )
    assert not check or done.returncode == 0, done.stdout
    return done


def _peer(port, called, calling):
    return ("-aec", called, "-aet", calling, "127.0.0.1", port)


def echoscu(port, *, called="COREAD", calling="PACS", options=(), check=True):
    return dcmtk("echoscu", *options, *_peer(port, called, calling), check=check)


def storescu(port, *paths, called="COREAD", calling="PACS", options=(), check=True):
    """Files or folders, on one association, proposing only the classes that they need."""
    scanning = ("--required", "--scan-directories", "--recurse")
    return dcmtk(
        "storescu", *scanning, *options, *_peer(port, called, calling), *paths, check=check
    )
