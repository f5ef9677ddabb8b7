"""One Keras layer for each idea in the paper."""
