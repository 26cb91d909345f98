"""The readers and writers of other libraries' vocabulary files, and of the settings beside them."""
