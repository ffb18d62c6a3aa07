"""Searches and their documents as a source of spans."""
