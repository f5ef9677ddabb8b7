"""Video files: decoding them, writing them, and turning them into feature files."""
