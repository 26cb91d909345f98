"""From chats to ids and a loss mask. Start reading at `rendering.py`."""
