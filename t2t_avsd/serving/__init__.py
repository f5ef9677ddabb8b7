"""The REST API and the web page, over an export."""
