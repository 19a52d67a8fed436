"""The measurements in docs/benchmarks.md. Run one as `python -m benchmarks.GROUP.NAME`."""
