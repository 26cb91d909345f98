"""From what a user names, such as a Hub id or an object, to a tokenizer."""
