"""Every published figure, measured beside its peer or baseline. Run one with `python -m benchmarks.NAME`."""
