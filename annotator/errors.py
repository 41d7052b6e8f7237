"""The errors that a user is meant to read."""

BAD_INPUT, INTERRUPTED = 2, 130  # a command's exit statuses
NO_MEMORY = "is too large for the memory that is free; close other programs, or use a larger machine"


class InputError(Exception):
    """Bad input. The message names the file and the cause, and is shown with no traceback."""


class CancelledError(Exception):
    """The user stopped a piece of long work."""


class GpuFullError(InputError):
    """A GPU has run out of memory. The same work may still be done on the CPU."""
