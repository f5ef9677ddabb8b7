"""Tables of systems over seeds: what to run, running it, and reporting it."""
