"""The exceptions that pqlab raises. Each message is one line that can be printed as it is."""

from collections.abc import Iterator
from contextlib import contextmanager

lazy from pqlab_analysis import AnalysisError


class PqlabError(Exception):
    """The base class of pqlab's exceptions."""

    exit_code = 1


class InputError(PqlabError, ValueError):
    """A file, a flag or an argument is invalid."""

    exit_code = 2


class MachineError(PqlabError):
    """This machine lacks a required feature or resource, or cannot produce valid samples."""

    exit_code = 3


@contextmanager
def error_context(location: str) -> Iterator[None]:
    """Prefixes the message of an InputError with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


@contextmanager
def convert_analysis_errors() -> Iterator[None]:
    """Raises an AnalysisError as an InputError, since figures and baselines are user input."""
    try:
        yield
    except AnalysisError as error:
        raise InputError(str(error)) from None
