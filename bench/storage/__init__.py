"""Benchmarks of storage, on real processes and a real MinIO. See docs/benchmarks.md."""
