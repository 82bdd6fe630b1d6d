"""Errors whose message is written for the user."""


class EvrigError(Exception):
    """Something failed, and the message says what."""


class BadInput(EvrigError, ValueError):
    """A parameter, file or folder is refused before any work is done."""


class NeedsOption(BadInput):
    """A file leaves something open, and the message names the read option that settles it."""


def describe(error: BaseException) -> str:
    """One line for the user; an unforeseen error keeps its type, which may be its only clue."""
    return str(error) if isinstance(error, EvrigError) else f"{type(error).__name__}: {error}"
