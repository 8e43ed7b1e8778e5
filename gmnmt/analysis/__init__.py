"""Probes, experiments, pages and the positional study."""
