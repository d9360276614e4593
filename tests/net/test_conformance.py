from node.config.deliver import Destination, WebhookSettings
from node.config.receive import ReceiveSettings, Sender
from node.config.tls import ClientTls
from tests.net.conformance import PAGE, with_tables


def test_the_conformance_tables_are_current():
    page = PAGE.read_text()
    assert page == with_tables(page), "run `python -m tests.net.conformance`"


def test_every_network_setting_is_documented():
    pages = PAGE.read_text() + PAGE.with_name("network.md").read_text()
    tables = (ReceiveSettings, Sender, Destination, WebhookSettings, ClientTls)
    names = {name for table in tables for name in table.model_fields}
    assert [name for name in names if f"`{name}`" not in pages and f"{name} = " not in pages] == []
