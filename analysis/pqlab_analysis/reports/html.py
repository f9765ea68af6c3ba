"""Renders the HTML pages from templates/, with autoescaping."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import formatting


def flatten_metadata(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yields the dotted name and the text of each non-null value in nested `metadata`."""
    for name, value in metadata.items():
        if isinstance(value, Mapping):
            yield from flatten_metadata(value, f"{prefix}{name}.")
        elif value is not None:
            items = value if isinstance(value, list) else [value]
            yield prefix + name, ", ".join(map(str, items))


def write_page(path: Path, **context: object) -> None:
    """Renders the template that has the file name of `path`."""
    environment = Environment(
        loader=PackageLoader("pqlab_analysis"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["formatting"] = formatting
    path.write_text(environment.get_template(path.name).render(context), "utf-8")
