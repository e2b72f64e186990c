"""Errors that a user can act on. Each message names the cause and, where there is one, the remedy."""


class AcinarError(Exception):
    """Base of every error that Acinar raises on purpose."""


class UsageError(AcinarError):
    """The call itself is wrong."""


class InputError(AcinarError):
    """A table, annotation file or other input cannot be used."""


class SlideError(InputError):
    """A slide cannot be read or graded. The message never quotes header text, which may name a patient."""


class ModelError(AcinarError):
    """A model is missing, damaged or fails a check."""


class EngineError(AcinarError):
    """The engine that runs a model is unavailable or failed."""
