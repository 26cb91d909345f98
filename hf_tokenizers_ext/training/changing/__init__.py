"""Changing the vocabulary of a trained tokenizer, and making a model follow."""
