"""From dialogue and feature files to TFRecords, and from those to batches."""
