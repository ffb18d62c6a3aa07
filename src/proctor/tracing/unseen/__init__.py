"""Notices work that no source could read, so that no check passes on a trace that is not whole."""
