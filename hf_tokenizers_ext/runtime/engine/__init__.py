"""A pipeline at work. Start at pipeline.py. Nothing here knows transformers."""
