"""Tokenising, detokenising and the vocabulary."""
