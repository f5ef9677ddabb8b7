"""The SavedModel: text in, text out."""
