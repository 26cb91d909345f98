"""What loads a saved folder when the rest of its code cannot be imported."""
