"""Corpora, from their files to batches."""
