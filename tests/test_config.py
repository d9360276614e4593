import os
from pathlib import Path

import pytest

from node.config import load_settings
from node.config.secrets_file import read_secrets
from pipelines.errors import InputError
from testbed.cli import coread


def load(tmp_path, text, **overrides):
    path = tmp_path / "coread.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_settings(path, **overrides)


def test_the_command_line_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    text = "[receive]\nport = 1\nae_title = 'AI'\n[routing]\nsettle_s = 1\n"
    monkeypatch.setenv("COREAD_RECEIVE__PORT", "2")
    monkeypatch.setenv("COREAD_ROUTING__SETTLE_S", "2")
    settings = load(tmp_path, text, receive={"port": 3}, routing={"settle_s": None})
    receive = settings.receive
    assert (receive.port, settings.routing.settle_s, receive.ae_title) == (3, 2, "AI")


def test_the_data_folder_is_relative_to_the_file(tmp_path):
    assert load(tmp_path, "data_dir = 'data'").data_dir == tmp_path / "data"


def test_certificates_are_relative_to_the_file(tmp_path):
    text = """
        [monitor]
        tls = { certificate = 'monitor.crt', private_key = '/keys/monitor.key' }
        [[destinations]]
        name = 'pacs'
        address = 'PACS@pacs:104'
        tls = { trusted = 'ca.pem', server_name = 'archive' }
    """
    settings = load(tmp_path, text)
    server, client = settings.monitor.tls, settings.destinations[0].tls
    assert server.certificate == tmp_path / "monitor.crt"
    assert server.private_key == Path("/keys/monitor.key")
    assert (client.trusted, client.server_name) == (tmp_path / "ca.pem", "archive")


def test_a_file_saved_by_notepad_reads_the_same(tmp_path):
    assert load(tmp_path, b"\xef\xbb\xbf[receive]\r\nport = 104\r\n").receive.port == 104


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[receive]\nprot = 104", r"receive\.prot: no such setting"),
        ("[routing]\nsettle_s = 'soon'", r"routing\.settle_s: .*number"),
        ("[routing]\nsettle_s = nan", r"routing\.settle_s"),
        ("[[rules]]\npipeline = 'lung'", "no pipeline is named 'lung'"),
        ("[pipelines.alt]\ncolour = 1", r"pipelines\.alt\.colour: no such setting"),
        ("[[destinations]]\nname = 'a'\naddress = 'pacs:104'", "AET@HOST:PORT"),
        ("[receive\nport = 1", "not TOML.*line 1"),
        ("a = " + "[" * 5000, "not TOML"),
        ("#" * 1_000_001, "limit of 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, text)


def test_passwords_stay_out_of_messages(tmp_path):
    settings = load(tmp_path, "ledger_url = 'postgresql://me:hunter2@db/coread'")
    assert "hunter2" not in repr(settings) + settings.model_dump_json()
    with pytest.raises(InputError) as error:
        load(tmp_path, "ledger_uri = 'postgresql://me:hunter2@db/coread'")
    assert "hunter2" not in str(error.value)


def test_secrets_beat_the_file_and_the_environment_beats_them(tmp_path, monkeypatch):
    lines = ["COREAD_RECEIVE__PORT=2", "COREAD_ROUTING__SETTLE_S=2", "PGPASSWORD=x"]
    (tmp_path / "secrets.env").write_text("\n".join(lines))
    monkeypatch.setattr(os, "environ", {"COREAD_ROUTING__SETTLE_S": "3"})
    settings = load(tmp_path, "[receive]\nport = 1\nae_title = 'AI'")
    assert (settings.receive.port, settings.routing.settle_s) == (2, 3)
    assert (settings.receive.ae_title, os.environ["PGPASSWORD"]) == ("AI", "x")


DESTINATIONS = """
[[destinations]]
name = "Cloud PACS"
address = "https://pacs.example/dicom-web"
[[destinations]]
name = "ehr"
address = "fhir+https://ehr.example/r4"
oauth = { token_url = "https://login.example/token", client_id = "coread" }
"""


@pytest.mark.parametrize("secret", ["hunter2", "12345", "null", '{"a": 1}'])
def test_each_secret_may_stay_out_of_the_file(tmp_path, monkeypatch, secret):
    sso = "issuer = 'https://login.example'\nclient_id = 'c'\nroles = { admin = ['it'] }"
    names = ("DESTINATIONS__EHR__OAUTH__CLIENT_SECRET", "MONITOR__SSO__CLIENT_SECRET")
    (tmp_path / "secrets.env").write_text("".join(f"COREAD_{name}={secret}\n" for name in names))
    monkeypatch.setenv("COREAD_DESTINATIONS__CLOUD_PACS__TOKEN", secret)
    monkeypatch.setenv("COREAD_ARCHIVE__TOKEN", secret)
    archive = "[archive]\naddress = 'https://pacs.example'"
    settings = load(tmp_path, f"{DESTINATIONS}{archive}\n[monitor.sso]\n{sso}")
    cloud, ehr = settings.destinations
    held = (cloud.token, ehr.oauth.client_secret, settings.monitor.sso.client_secret)
    assert {one.get_secret_value() for one in (*held, settings.archive.token)} == {secret}
    assert (cloud.oauth, ehr.token) == (None, None)


def test_a_secret_for_no_destination_is_named_but_not_quoted(tmp_path, monkeypatch):
    monkeypatch.setenv("COREAD_DESTINATIONS__CLOUD__TOKEN", "hunter2")
    with pytest.raises(InputError, match=r"__CLOUD must name .* CLOUD_PACS, EHR$") as error:
        load(tmp_path, DESTINATIONS)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"issuer": "http://login.example"}, "must begin with https"),
        ({"roles": {"admin": []}}, "names no group"),
        ({"roles": {"sender": ["it"]}}, "'admin', 'reader' or 'viewer'"),
        ({"roles": {"admin": "it"}}, "roles.admin"),
    ],
)
def test_unsafe_or_useless_sign_on_settings_are_refused(change, reason):
    sso = {"issuer": "https://login.example", "client_id": "c", "client_secret": "s"}
    with pytest.raises(InputError, match=reason):
        load_settings(monitor={"sso": sso | {"roles": {"admin": ["it"]}} | change})


@pytest.mark.parametrize("command", ["status", "users list", "health"])
def test_commands_look_where_the_secrets_send_the_service(tmp_path, command):
    (config := tmp_path / "coread.toml").touch()
    (tmp_path / "secrets.env").write_text("COREAD_RECEIVE__PROT=1")
    done = coread(*command.split(), "--config", config, check=False)
    assert "receive.prot: no such setting" in done.stderr


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("A=p#w ${x} 'y' # z  ", "p#w ${x} 'y' # z"),
        ("\ufeff# B=1\r\n; C='\r\n\r\n  A = b\r\n", "b"),
        (r"A=a\\b\ c", r"a\b c"),
        ("A=a\\\nb", "ab"),
        ("A='a\\n \"b\n'", 'a\\n "b\n'),
        (r'A="\"a\$ \n" ', r'"a$ \n'),
        ("A=\nA=", ""),
    ],
)
def test_secrets_are_read_by_the_rules_of_systemd(tmp_path, written, value):
    (path := tmp_path / "secrets.env").write_bytes(written.encode())
    assert read_secrets(path) == {"A": value}


@pytest.mark.parametrize("line", ["export A=hunter2", "hunter2", "A='hunter2"])
def test_a_bad_line_of_secrets_is_named_but_not_quoted(tmp_path, line):
    (tmp_path / "secrets.env").write_text(f"# Passwords\n{line}\n")
    with pytest.raises(InputError, match="line 2") as error:
        load(tmp_path, "")
    assert "hunter2" not in str(error.value).replace(str(tmp_path), "")


def test_unreadable_secrets_stop_a_command_but_not_the_unit(tmp_path, monkeypatch):
    def refuse(*_, **__):  # root, who runs the tests in a container, may read anything
        raise PermissionError

    monkeypatch.setattr(Path, "open", refuse)
    monkeypatch.delenv("INVOCATION_ID", raising=False)
    with pytest.raises(InputError, match="may not read"):
        read_secrets(tmp_path / "secrets.env")
    monkeypatch.setenv("INVOCATION_ID", "1")
    monkeypatch.setattr(os, "getppid", lambda: 1)
    assert read_secrets(tmp_path / "secrets.env") == {}
