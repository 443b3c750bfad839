"""Errors that a user can put right. Each message is one sentence with the cause and the fix."""


class InputError(Exception):
    """A file, option or device that the user named cannot be used."""


class StudyError(Exception):
    """The study cannot go on, through no fault of the input."""


class OutageError(StudyError):
    """The database stayed out of reach for longer than we wait."""
