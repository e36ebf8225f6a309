"""Benchmarks. Each times us and a baseline in one run, on seeded inputs."""
