"""Text in memory: batches, the chunk, UTF-8, pinned Unicode, hash tables and tries."""
