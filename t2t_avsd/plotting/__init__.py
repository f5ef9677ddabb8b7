"""The paper's figures, and learning curves."""
