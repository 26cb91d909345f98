"""Giving a trained language model a new vocabulary, and training the new rows. Start at `adapting.py`."""
