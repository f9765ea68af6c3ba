"""Paths and files that the user names."""

from pathlib import Path

from ..errors import InputError


def expand_path(raw_path: str | Path) -> Path:
    """Expands `~`, which no shell does in a file, in Python or in `--out=~/x`."""
    try:
        return Path(raw_path).expanduser()
    except RuntimeError:
        raise InputError(f"{raw_path} names a home directory that does not exist") from None


def read_file(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes")
    return content
