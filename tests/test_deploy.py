"""The files in deploy/, checked with the tools that read them."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

from node.config import Settings, load_settings
from node.ledger.database import open_ledger
from node.ledger.heartbeats import beat, forget
from node.roles import ProcessRole
from testbed.cli import coread
from testbed.orthanc import Orthanc
from testbed.ports import free_port
from testbed.service import Service, eventually
from tests.support.monitor import monitoring
from tests.support.toy import Case

DEPLOY = Path(__file__).resolve().parents[1] / "deploy"


def check(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def setting_names(model):
    for name, value in model:
        yield name
        for one in value if isinstance(value, tuple) else [value]:
            if isinstance(one, BaseModel) and name not in ("series_kinds", "tls"):
                yield from setting_names(one)


def test_the_commented_configuration_shows_every_setting_and_the_true_defaults(tmp_path):
    text = (DEPLOY / "coread.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"^#(?=\S)", "", text, flags=re.M))
    shown, defaults = load_settings(tmp_path / "all.toml"), Settings()
    assert [name for name in set(setting_names(shown)) if name not in text] == []
    assert (shown.routing, shown.retention) == (defaults.routing, defaults.retention)
    assert load_settings(DEPLOY / "coread.toml").receive.listening_host == "127.0.0.1"


def test_the_compose_file_and_its_configuration_load():
    resolved = check("docker-compose", "--profile", "orthanc", "config", cwd=DEPLOY / "compose")
    assert "deploy/Dockerfile" in resolved
    assert load_settings(DEPLOY / "compose/coread.toml").monitor.url.startswith("https")


def test_the_images_health_check_follows_the_services_processes(tmp_path):
    (line,) = re.findall(r"^HEALTHCHECK .* CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.M)
    _, *words = json.loads(line)

    def health():
        return coread(*words, "--data-dir", tmp_path, check=False)

    ledger = open_ledger(Settings(data_dir=tmp_path))
    beat(ledger, dict(enumerate(ProcessRole, start=10**8)))  # no process has such an id
    assert "No part" in health().stderr
    beat(ledger, {os.getpid(): ProcessRole.WORKER})
    assert health().returncode == 0
    forget(ledger, 10**8)
    done = health()
    assert (done.returncode, done.stderr) == (1, "coread health: Not running: receiver\n")


def test_the_oldest_redis_that_we_allow_is_one_that_kombu_supports():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    ours, theirs = (
        next(one.specifier for one in map(Requirement, listed) if one.name == "redis")
        for listed in (project["dependencies"], requires("kombu"))
    )
    assert next(iter(ours)).version in theirs


@pytest.mark.parametrize("unit", ["coread.service", "coread@.service"])
def test_systemd_accepts_the_unit(tmp_path, unit):
    text = (DEPLOY / "systemd" / unit).read_text()
    (tmp_path / unit).write_text(text.replace("/opt/coread/bin", str(Path(sys.executable).parent)))
    assert "coread" not in check("systemd-analyze", "verify", tmp_path / unit)


def test_the_alerts_load_and_use_metrics_that_exist(tmp_path):
    folder = Path(shutil.copytree(DEPLOY / "prometheus", tmp_path / "prometheus"))
    (folder / "coread.token").touch()
    assert "SUCCESS" in check("promtool", "check", "config", folder / "prometheus.yml")
    to = {"name": "pacs", "address": f"PACS@127.0.0.1:{free_port()}"}
    with monitoring(tmp_path / "site", destinations=[to]) as monitor:
        served = text_string_to_metric_families(monitor.with_token().get("/metrics").text)
    samples = [sample for family in served for sample in family.samples]
    used = re.findall(r"\b(coread_\w+)(?:\{(.*?)\})?", (folder / "alerts.yml").read_text())
    assert used
    for name, selector in used:
        labels = dict(re.findall(r'(\w+)="(.*?)"', selector))
        matching = (one for one in samples if labels.items() <= one.labels.items())
        assert name in {one.name for one in matching}, selector


def test_orthanc_forwards_with_the_shipped_script_and_gets_the_results(tmp_path, toys):
    shipped = json.loads((DEPLOY / "compose/orthanc.json").read_text())
    ae_title, _, _ = shipped["DicomModalities"]["coread"]
    script = [str(DEPLOY / "compose/forward.lua")]
    case = Case(tmp_path / "case")
    with Orthanc(tmp_path / "orthanc", LuaScripts=script, StableAge=1) as pacs:
        tables = {"rules": [{"pipeline": "volume"}], "work": {"pipelines": ["volume"]}}
        with Service(tmp_path / "service", send_to=pacs.address, env=toys, **tables) as service:
            modality = {"AET": ae_title, "Host": "127.0.0.1", "Port": service.port}
            pacs.call("PUT", "/modalities/coread", modality)
            pacs.store(case.images, case.outline())
            eventually(lambda: pacs.find(Modality="SEG"), what=service.account)
            assert service.study(case.uid).instance_count == 9
