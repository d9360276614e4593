"""The hospital service: it receives studies, runs pipelines on them and returns the results.

Start with `cli`, and with `ledger`, which holds all state. The import contracts in pyproject.toml
give the order of the packages.
"""
