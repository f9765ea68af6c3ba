"""The error that analysis raises for invalid input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class AnalysisError(ValueError):
    """A figure table, published table or baseline that does not match the experiment."""


@contextmanager
def error_context(prefix: str) -> Iterator[None]:
    """Adds `prefix` to the message of an AnalysisError raised in the block."""
    try:
        yield
    except AnalysisError as error:
        raise AnalysisError(f"{prefix}: {error}") from None


def format_suggestion(value: object, choices: Iterable[object], max_choices: int = 12) -> str:
    """The end of an error message: the choice closest to `value`, or else the first choices."""
    names = [str(choice) for choice in choices]
    if isinstance(value, str) and (matches := get_close_matches(value, names, n=1)):
        return f"did you mean {matches[0]!r}?"
    ellipsis = ", ..." if len(names) > max_choices else ""
    return f"expected one of {', '.join(names[:max_choices])}{ellipsis}"
