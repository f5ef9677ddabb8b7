"""Multi-turn video question answering with question-guided video representations."""
