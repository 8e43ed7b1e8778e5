"""Builds the word lists in gmnmt/lexicon."""
