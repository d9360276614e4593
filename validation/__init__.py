"""The accuracy studies behind docs/validation.md. `python -m validation --help` runs them.

A study is one module in `validation.studies`, found by being there. The first line of its docstring
is its heading on the page, and the rest is its method. Its `run()` yields a `figures.Figure` for
each row. `page` keeps each study's figures in `results/NAME.json` and writes the page from those.
"""
