"""Split patterns."""
