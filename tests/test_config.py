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
