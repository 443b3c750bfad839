"""Errors that a user can cause. `InputError` is the service's own, so one `except` serves both."""

from hpo.errors import InputError, StudyError

__all__ = ["InputError", "MissingDataError", "StudyError"]


class MissingDataError(InputError):
    """A data set is not on disk and could not be downloaded."""
