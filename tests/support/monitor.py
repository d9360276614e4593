"""The monitor in a thread of the test's process, and clients for it."""

import re
from contextlib import contextmanager

import httpx

from node.admin import accounts
from node.ledger.schema.monitor import Access
from node.monitor import service
from testbed.ports import free_port
from tests.support.parts import _running, new_ledger

PASSWORD = "correct horse battery"
MARKUP = "<img src=x onerror=alert(1)>\"'&amp;{{7*7}}^</script><b>"


class Monitor:
    def __init__(self, ledger, **options):
        self.ledger, self.settings, self._options = ledger, ledger.settings, options
        self.url = ledger.settings.monitor.url.rstrip("/")

    def client(self, **options):
        usual = {"base_url": self.url, "timeout": 200, "trust_env": False, "verify": False}
        return httpx.Client(**usual | self._options | options)

    def with_token(self, access=Access.ADMIN, name=None):
        token = accounts.add_token(self.ledger, "test", name or access.value, access)
        return self.client(headers={"Authorization": f"Bearer {token}"})

    def logged_in(self, name, access=Access.ADMIN):
        accounts.add_user(self.ledger, "test", name, access, PASSWORD)
        web = self.client()
        assert web.post("/login", data={"name": name, "password": PASSWORD}).status_code == 303
        token = re.search(r'name="csrf-token" content="(\w+)"', web.get("/account").text)[1]
        web.headers["X-CSRF-Token"] = token
        return web


@contextmanager
def monitoring(folder, *, monitor=None, **tables):
    ledger = new_ledger(folder, monitor={"port": free_port()} | (monitor or {}), **tables)
    with _running(service.run, ledger):
        yield Monitor(ledger)
    ledger.engine.dispose()


def stow(web, paths, to="/dicom-web/studies"):
    part = b"--cut\r\nContent-Type: application/dicom\r\n\r\n%b\r\n"
    body = b"".join(part % path.read_bytes() for path in paths) + b"--cut--\r\n"
    kind = 'multipart/related; type="application/dicom"; boundary=cut'
    return web.post(to, content=body, headers={"Content-Type": kind})
