"""TFDS builders: where dialogues come from. Importing this registers them."""
