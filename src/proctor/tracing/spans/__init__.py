"""Checks spans, and puts them into the compact form in which a trace keeps them."""
