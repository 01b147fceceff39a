"""Runs pools against each other and reports the results. See docs/benchmarking.md."""
