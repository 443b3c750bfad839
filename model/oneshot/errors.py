"""Errors that a user can cause. Each message is one sentence with the cause and the fix."""


class InputError(Exception):
    """A file, option or device that the user named cannot be used."""


class MissingDataError(InputError):
    """A data set is not on disk and could not be downloaded."""
