"""Features computed straight from pixels, with no weights to download."""
