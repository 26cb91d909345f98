"""Writes the pages of docs/reference that are made from the code; see make_reference.py."""
