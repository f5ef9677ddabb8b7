"""The arithmetic under the layers: plain functions of tensors, which skip all padding."""
