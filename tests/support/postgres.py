"""A throwaway PostgreSQL server."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from testbed.ports import free_port


@contextmanager
def postgres(host="127.0.0.1"):
    """Gives its URL. PostgreSQL refuses to run as root, so root runs it as `postgres`."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "postgres" if os.geteuid() == 0 else None
    folder, port = Path(tempfile.mkdtemp(prefix="coread-pg-")), free_port()
    if user:
        shutil.chown(folder, user)

    def run(program, *words):
        command = [programs / program, "-D", folder / "data", *words]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "-U", "coread", "-A", "trust", "-E", "UTF8", "--no-sync")
    with (folder / "data" / "pg_hba.conf").open("a") as rules:
        rules.write(f"host all coread {host}/16 trust\n")
    options = f"-h {host} -p {port} -k {folder}"
    run("pg_ctl", "-w", "-l", folder / "log", "-o", options, "start")
    try:
        yield f"postgresql://coread@{host}:{port}/postgres"
    finally:
        run("pg_ctl", "-m", "immediate", "stop")
        shutil.rmtree(folder)
