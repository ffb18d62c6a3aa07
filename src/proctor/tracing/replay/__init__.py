"""Finds and keeps the replies of a recording, for every source that can be replayed."""
