"""A run's folder: what it says of itself, and its checkpoints."""
