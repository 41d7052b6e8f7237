"""The errors that a user is meant to read."""


class InputError(Exception):
    """Bad input. The message names the file and the cause, and is shown with no traceback."""


class CancelledError(Exception):
    """The user stopped a piece of long work."""
