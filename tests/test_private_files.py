"""What a command writes about patients is for its user alone, whatever the shell's umask."""

import os
import subprocess
import sys

from testbed.cli import coread
from tests.support.toy import Case


def readable_by_others(folder):
    return [path.name for path in folder.rglob("*") if path.stat().st_mode & 0o077]


def test_results_are_private_even_in_a_folder_of_older_open_ones(tmp_path, toys):
    case, out = Case(tmp_path / "in"), tmp_path / "out"
    out.mkdir()
    (out / "findings.json").touch()
    (out / "findings.json").chmod(0o644)
    words = "analyze", case.images, case.outline(), "--pipeline", "volume", "--out", out
    coread(*words, env=os.environ | toys, umask=0)
    assert list(out.glob("*.dcm")) and readable_by_others(out) == []


def test_tables_are_private_and_a_row_of_totals_is_named(tmp_path):
    (cases := tmp_path / "cases.csv").write_text("id,Image,Mask,ml\nSum,a,b,2\nTotal,,,2\n")
    done = coread("features", cases, "--out", tmp_path / "out/new/f.csv", check=False, umask=0)
    assert "cases.csv: Line 3 is left out" in done.stderr
    assert (tmp_path / "out/new/f.csv").exists() and readable_by_others(tmp_path / "out") == []


def test_onnx_runtime_never_starts_its_telemetry(tmp_path):
    """It would leave a device id in the home folder. The assertion keeps a failure offline."""
    program = "import os, pipelines; assert os.environ['ORT_DISABLE_TELEMETRY']; import onnxruntime"
    subprocess.run([sys.executable, "-c", program], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []
