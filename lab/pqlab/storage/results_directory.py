"""The files of a results directory, its lock, and the checks that keep other runs out of it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..config.experiment import Experiment
from ..errors import InputError
from .files import TEMPORARY_NAME, write_atomically
from .provenance import (
    Provenance,
    build_fingerprint,
    find_difference,
    find_experiment_difference,
    find_host_difference,
    find_pairing_difference,
)
from .run_metadata import DamagedMetadataError, read_metadata
lazy from . import migrations
lazy from .sample_store import SampleStore

_LOCK_NAME = ".lock"


@dataclass(frozen=True)
class StoredRun:
    experiment: Experiment
    """What was measured, with the title, notes and report options that experiment.toml has now."""
    metadata: dict[str, Any]
    """The contents of run.json, or what the samples record of them."""
    metadata_error: str | None
    """Why run.json could not be used."""


class ResultsDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.metadata_path = path / "run.json"
        self._experiment_path = path / "experiment.toml"
        # Users edit experiment.toml, to add a figure or to start another study.
        self._backup_path = path / ".as-measured.toml"

    @property
    def store(self) -> SampleStore:
        return SampleStore(self.path / "samples.parquet")

    def has_samples(self) -> bool:
        return (self.path / "samples.parquet").is_dir() and self.store.has_samples()

    def read_sampling_metadata(self) -> dict[str, Any]:
        """The keys of run.json that the stored samples record; empty if there are none."""
        provenance = self.store.read_provenance() if self.has_samples() else None
        return {"paired": False, **provenance["run"]} if provenance else {}

    def read_run(self) -> StoredRun:
        """Raises InputError if experiment.toml does not describe the samples."""
        if not self.has_samples():
            if read_metadata(self.metadata_path):
                raise InputError(f"{self.path} holds no samples yet; run the same command again")
            raise InputError(f"{self.path} is not a results directory: it has no run.json")
        provenance = self.store.read_provenance()
        metadata, metadata_error = self.read_matching_metadata(provenance)
        is_backup_used = self._backup_path.exists() and not self._experiment_path.exists()
        experiment = Experiment.from_file(
            self._backup_path if is_backup_used else self._experiment_path
        )
        if provenance:
            difference = find_experiment_difference(
                provenance["experiment"],
                build_fingerprint(experiment),
                ("in the samples", "in the file"),
            )
            metadata = metadata or provenance["run"]
        else:
            difference, metadata = self._read_format_1(experiment, metadata)
        if difference:
            has_backup = self._backup_path.exists() and not is_backup_used
            backup_hint = f", or copy {self._backup_path} over the file" if has_backup else ""
            raise InputError(
                f"{self._experiment_path} was edited after the samples were measured: {difference};"
                f" undo the edit{backup_hint}"
            )
        metadata = {**metadata, "paired": metadata.get("paired", False)}
        experiment = replace(experiment, samples=metadata["samples"], is_paired=metadata["paired"])
        return StoredRun(experiment, metadata, metadata_error)

    def read_matching_metadata(
        self, provenance: Provenance | None
    ) -> tuple[dict[str, Any], str | None]:
        """The contents of run.json if it is valid and fits `provenance`, or else {} and why not."""
        try:
            metadata = read_metadata(self.metadata_path)
        except DamagedMetadataError as error:
            return {}, str(error)
        if metadata is None:
            return {}, f"{self.metadata_path} is missing"
        if provenance:
            keys, location_labels = (
                ("format", "link", "seed", "serial"),
                ("in it", "in the samples"),
            )
            compared_settings = [
                {key: run[key] for key in keys} for run in (metadata, provenance["run"])
            ]
            difference = find_difference(
                compared_settings[0], compared_settings[1], location_labels
            )
            if difference := (
                difference
                or find_host_difference(metadata, provenance["run"], location_labels)
                or find_pairing_difference(metadata, provenance["run"], location_labels)
            ):
                return {}, f"{self.metadata_path} is from another run ({difference})"
        return metadata, None

    def _read_format_1(
        self, experiment: Experiment, metadata: dict[str, Any]
    ) -> tuple[str | None, dict[str, Any]]:
        """How `experiment` contradicts the other files, if it does, and the upgraded metadata."""
        if metadata.get("format", 1) != 1:
            raise InputError(
                f"the files in {self.store.path} do not record what was measured, as format"
                f" {metadata['format']} requires; restore the files that pqlab wrote"
            )
        original_experiment, difference = experiment, None
        if self._backup_path.exists():
            original_experiment = Experiment.from_file(self._backup_path)
            difference = find_experiment_difference(
                build_fingerprint(original_experiment),
                build_fingerprint(experiment),
                (f"in {self._backup_path.name}", "in the file"),
            )
        default_metadata = {
            "format": 1,
            "samples": original_experiment.samples,
            **migrations.derive_settings(original_experiment),
        }
        metadata = metadata or default_metadata
        negotiated_values = migrations.read_negotiated_values(self.store)
        return (
            difference or migrations.find_edit(experiment, metadata, negotiated_values),
            migrations.upgrade_metadata(experiment, metadata, negotiated_values),
        )

    def find_conflict(self, provenance: Provenance) -> str | None:
        """Why samples with this provenance must not be written here, or None if they may be."""
        if not self.path.exists():
            return None
        if not self.path.is_dir():
            return "is not a directory"
        metadata, _ = self.read_matching_metadata(None)
        if not self.has_samples():
            # run.json is written first, so without it any other file is the user's.
            entry_names = {entry.name for entry in self.path.iterdir()} - {
                _LOCK_NAME,
                TEMPORARY_NAME,
            }
            if entry_names and not metadata:
                return f"holds files that are not pqlab's results, such as {min(entry_names)}"
            return None
        stored_provenance = self.store.read_provenance()
        if stored_provenance is None:
            return (
                "holds samples that do not record what was measured, as those of pqlab 0.1.0;"
                " `pqlab report` opens those, but they cannot be extended"
            )
        location_labels = "there", "here"
        if difference := find_experiment_difference(
            stored_provenance["experiment"], provenance["experiment"], location_labels
        ):
            return f"contains a different experiment: {difference}"
        if difference := find_host_difference(
            stored_provenance["run"], provenance["run"], location_labels
        ):
            return f"contains samples from a different host or version: {difference}"
        return None

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Excludes other writers. The kernel releases the lock however this process exits."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / _LOCK_NAME).open("ab") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"another run is writing to {self.path}; wait for it, or use another --out"
                ) from None
            yield

    def write_experiment(self, experiment: Experiment) -> None:
        content = experiment.to_toml()
        for certificates in experiment.certificate_files:
            write_atomically(self.path / certificates.stored_name, certificates.pem)
        write_atomically(self._experiment_path, content)
        write_atomically(self._backup_path, content)
