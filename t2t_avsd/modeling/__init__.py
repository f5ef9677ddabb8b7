"""What a model and its settings offer to the trainer, the search and the export."""
