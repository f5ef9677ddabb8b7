"""Keras layers, and the models composed from them. Importing this registers the models."""
