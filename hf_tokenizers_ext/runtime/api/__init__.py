"""The transformers classes: calls, rows and encodings."""
