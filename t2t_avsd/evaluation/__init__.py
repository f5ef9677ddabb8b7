"""Puts assistants to a file of questions, and reports what their scores are worth."""
