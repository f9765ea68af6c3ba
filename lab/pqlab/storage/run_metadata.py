"""Reads, validates and updates run.json."""

import json
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from types import NoneType
from typing import Any

from ..errors import InputError
from .files import write_atomically

FORMAT = 2
_NUMBER_TYPES = (int, float)
_REQUIRED_TYPES: dict[str, type | tuple[type, ...]] = {
    "link": str,
    "seed": int,
    "serial": bool,
    "timeout_s": _NUMBER_TYPES,
    "samples": (int, NoneType),
    "versions": dict,
    "variants": dict,
    "wall_s": _NUMBER_TYPES,
    "commands": int,
    "remeasured": int,
    "peak_open": int,
}
_SUMMED_TOTALS = ("remeasured", "work_s")


class DamagedMetadataError(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is damaged ({cause})")


def read_metadata(path: Path) -> dict[str, Any] | None:
    """None if the file does not exist."""
    try:
        metadata = json.loads(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except (ValueError, RecursionError) as error:
        raise DamagedMetadataError(path, f"not valid JSON: {error}") from None
    match metadata:
        case {"format": int(stored_format), "versions": {"pqlab": str(version)}}:
            if stored_format > FORMAT:
                raise InputError(
                    f"{path.parent} is in format {stored_format}, from pqlab {version}, and this"
                    f" pqlab reads formats up to {FORMAT}; upgrade pqlab"
                )
        case _:
            raise DamagedMetadataError(path, "format or versions.pqlab is missing")
    for key, expected_type in _REQUIRED_TYPES.items():
        if key not in metadata or not isinstance(metadata[key], expected_type):
            raise DamagedMetadataError(path, f"{key} is missing or has the wrong type")
    return dict(metadata)


class MetadataWriter:
    """Updates run.json during one command. Times and counts are sums over all commands."""

    def __init__(
        self,
        path: Path,
        previous_metadata: Mapping[str, Any],
        current_metadata: Mapping[str, Any],
        start_time: float,
    ) -> None:
        """`previous_metadata` is from earlier commands, and `current_metadata` overrides it."""
        self._path = path
        self._start_time = start_time
        initial_metadata = {
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            **dict.fromkeys(["wall_s", "serial_s", "commands", *_SUMMED_TOTALS, "peak_open"], 0),
        }
        self.metadata: dict[str, Any] = {
            "format": FORMAT,
            **initial_metadata,
            **previous_metadata,
            **current_metadata,
        }
        self.metadata["commands"] += 1
        self.metadata["timeout_s"] = max(
            current_metadata["timeout_s"], previous_metadata.get("timeout_s", 0)
        )
        self._previous_wall_s = self.metadata["wall_s"]
        self._previous_totals = {key: self.metadata[key] for key in _SUMMED_TOTALS}
        self.write_metadata(complete=False)

    def record_totals(self, totals: Mapping[str, Any], is_final: bool) -> None:
        """Adds the running totals of one assignment. `is_final` ends that assignment."""
        summed_totals = {
            key: round(self._previous_totals[key] + totals[key], 3) for key in _SUMMED_TOTALS
        }
        self.metadata |= {
            **summed_totals,
            "peak_open": max(self.metadata["peak_open"], totals["peak_open"]),
        }
        if is_final:
            self._previous_totals = summed_totals

    def record_worker(self, name: str, host: Mapping[str, Any]) -> None:
        self.metadata.setdefault("workers", {})[name] = host

    def write_metadata(self, **updated_fields: object) -> None:
        wall_s = self._previous_wall_s + time.monotonic() - self._start_time
        self.metadata |= {**updated_fields, "wall_s": round(wall_s, 3)}
        metadata_json = json.dumps(self.metadata, indent=2, ensure_ascii=False)
        write_atomically(self._path, f"{metadata_json}\n".encode())
