"""The error by which a tokenizer refuses what its caller gave it."""


class BadInput(ValueError, TypeError):
    """A text, an id or an option is at fault, and not our code.

    `speed_up` hands such a call to the original, and lets every other error be seen.
    """
