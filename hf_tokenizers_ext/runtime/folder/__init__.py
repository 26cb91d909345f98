"""The saved folder: its files, its code and its upload. Nothing here needs numba."""
