"""The runner's catalog: the only source of algorithm names, parameter ranges and defaults."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NotRequired, TypedDict

from .runner_binary import run_subcommand


class ParameterSpec(TypedDict):
    range: NotRequired[tuple[float, float]]
    """Inclusive."""
    choices: NotRequired[list[str]]
    default: Any
    """None if the parameter is unset by default, or takes the value of another."""


class Catalog(TypedDict):
    groups: list[dict[str, Any]]
    signatures: list[dict[str, Any]]
    ciphers: list[dict[str, Any]]
    kernels: list[dict[str, Any]]
    keys: dict[str, ParameterSpec]
    """By variant key."""
    certificate_defaults: dict[str, dict[str, Any]]
    """By the type of certificate that is sent: the defaults that replace those of `keys`."""
    axes: dict[str, ParameterSpec]
    """By sample column."""
    limits: dict[str, int]
    versions: dict[str, str]
    cpu_class: str | None
    """On a hybrid CPU, the class of core that the runner uses."""


class ExperimentalAlgorithm(TypedDict):
    name: str
    note: str


@cache
def get_catalog() -> Catalog:
    catalog: Catalog = run_subcommand(["catalog"])[0]
    return catalog


@dataclass(frozen=True)
class CatalogParameter:
    """A reference to an entry of the catalog. Creating one does not start the runner."""

    section: Literal["keys", "axes"]
    name: str

    @property
    def spec(self) -> ParameterSpec:
        return get_catalog()[self.section][self.name]


def get_experimental_notes() -> dict[str, str]:
    """The note of each algorithm whose implementation is experimental, by name."""
    catalog = get_catalog()
    entries = [*catalog["groups"], *catalog["signatures"]]
    return {entry["name"]: entry["note"] for entry in entries if entry["experimental"]}


def find_experimental_algorithms(algorithm_names: Iterable[object]) -> list[ExperimentalAlgorithm]:
    """The experimental algorithms among `algorithm_names`, each once, in catalog order."""
    requested_names = set(algorithm_names)
    notes_by_name = get_experimental_notes()
    return [
        {"name": name, "note": note}
        for name, note in notes_by_name.items()
        if name in requested_names
    ]
