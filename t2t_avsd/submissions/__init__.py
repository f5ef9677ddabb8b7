"""Answers a whole split or file, and writes the result in a challenge's layout."""
