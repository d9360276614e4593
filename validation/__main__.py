"""Runs accuracy studies on the public data, each in its own process, and prints their figures."""

import argparse
import subprocess
import sys
from importlib import import_module

from testbed import DATA
from validation.page import Page, row_of, table


def measure(page: Page, study: str, *, write: bool) -> None:
    """Run one study. If it fails, its old figures stay."""
    figures = [*import_module(f"validation.studies.{study}").run()]
    print(f"\n### {study}\n\n{table(map(row_of, figures))}", flush=True)
    if write:
        page.record(study, figures)
        page.write()


def main() -> None:
    page = Page()
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("study", nargs="*", help=f"{', '.join(page.studies())} (default: all)")
    parser.add_argument("--write", action="store_true", help="put them in docs/validation.md too")
    parser.add_argument("--page", action="store_true", help="only rewrite it from kept results")
    options = parser.parse_args()
    if options.page:
        return page.write()
    chosen = options.study or page.studies()
    if unknown := sorted(set(chosen) - set(page.studies())):
        parser.error(f"no study is named {', '.join(unknown)}")
    if not DATA.is_dir():
        sys.exit(f"The public data is not in {DATA}")
    if len(chosen) == 1:
        return measure(page, chosen[0], write=options.write)
    words = [sys.executable, "-m", "validation", *["--write"] * options.write]
    if failed := [study for study in chosen if subprocess.run([*words, study]).returncode]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
