"""The job that encodes a corpus, the formats of its shards, and their readers. Start at `job.py`."""
