"""Writes files atomically, and never into a directory that holds unrelated files."""

import hashlib
import os
from pathlib import Path

from ..config.paths import expand_path
from ..errors import InputError

TEMPORARY_NAME = ".writing"
"""Readers of Parquet directories ignore a name that starts with a dot."""


def write_atomically(path: Path, content: bytes) -> None:
    """Replaces `path` or leaves it unchanged. The caller holds the results directory's lock."""
    path.parent.mkdir(exist_ok=True)
    temporary_path = path.with_name(TEMPORARY_NAME)
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def archive_file(path: Path, results_directory: Path) -> None:
    """Moves `path` to `superseded/`. Its new name includes its hash, so it replaces no other."""
    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    destination_path = results_directory / "superseded" / f"{path.stem}-{digest}{path.suffix}"
    destination_path.parent.mkdir(exist_ok=True)
    path.replace(destination_path)


def create_output_directory(raw_path: str | Path, output_kind: str) -> Path:
    """Accepts a directory that is new, empty, or marked as holding output of `output_kind`."""
    directory = expand_path(raw_path)
    marker_path = directory / f".pqlab-{output_kind}"
    is_occupied = directory.is_file() or (directory.exists() and any(directory.iterdir()))
    if is_occupied and not marker_path.exists():
        raise InputError(
            f"output directory '{directory}' holds other files; use a new or empty directory"
        )
    directory.mkdir(parents=True, exist_ok=True)
    marker_path.touch()
    return directory
