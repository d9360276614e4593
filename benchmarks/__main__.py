"""Prints the tables of timings, running each topic in its own process."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.tables import PAGE, header, table_line, with_table


def topics() -> list[str]:
    modules = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return [module.stem for module in modules if "\ndef run(" in module.read_text("utf-8")]


def measure(topic: str, *, write: bool) -> None:
    """A topic that fails keeps its old table."""
    if write:
        with_table(PAGE.read_text("utf-8"), topic, [])  # so that a missing marker fails at once
    print(f"\n### {topic}\n", flush=True)
    lines = []
    for row in import_module(f"benchmarks.{topic}").run():
        lines.append(table_line(row) if lines else f"{header(row)}\n{table_line(row)}")
        print(lines[-1], flush=True)
    if write:
        PAGE.write_text(with_table(PAGE.read_text("utf-8"), topic, lines), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topic", nargs="*", help=f"{', '.join(topics())} (default: all)")
    parser.add_argument("--write", action="store_true", help=f"put them in docs/{PAGE.name} too")
    options = parser.parse_args()
    chosen = options.topic or topics()
    if unknown := sorted(set(chosen) - set(topics())):
        parser.error(f"no topic is named {', '.join(unknown)}")
    if len(chosen) == 1:
        return measure(chosen[0], write=options.write)
    words = [sys.executable, "-m", "benchmarks", *["--write"] * options.write]
    if failed := [topic for topic in chosen if subprocess.run([*words, topic]).returncode]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
