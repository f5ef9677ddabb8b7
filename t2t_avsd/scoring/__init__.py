"""Scores of answers, as the challenges compute them. Nothing here imports TensorFlow."""
