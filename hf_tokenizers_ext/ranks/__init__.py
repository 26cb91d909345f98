"""tiktoken's ranks and patterns in our terms, for the readers of its files and for `speed_up`."""
