"""The readers and writers of other libraries' vocabulary files, and of the settings beside them.

Each module `NAME_format` has `read(reading)`. One that can be exported has `write(tokenizer, out)` too.
"""
