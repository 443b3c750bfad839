"""What can go wrong with a study through no fault of the input."""


class StudyError(Exception):
    """The study cannot go on. The message is one sentence with the cause and the fix."""


class OutageError(StudyError):
    """The database stayed out of reach for longer than we wait."""
