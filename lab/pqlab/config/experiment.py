"""Parses an experiment from a file or a table, and serializes it with its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
lazy import tomllib

lazy import tomli_w

from pqlab_analysis.schema import DEFAULT_KEY_PERCENTILES, DEFAULT_PRECISION_PCT, PERCENTILES
lazy from pqlab_analysis import (
    FigureSpec,
    LevelWeight,
    PublishedSpec,
    VariantOrigin,
    find_comparison_groups,
    validate_specs,
)

from ..errors import InputError, convert_analysis_errors, error_context
from .certificates import CertificateFile, PrivateKeyFile
from .limits import MAX_EXPERIMENT_BYTES, MAX_SAMPLES, check_limit
from .parsing import as_list, normalize_keys
from .paths import read_file
from .published import expand_published_files
from .selection import parse_baseline, parse_specs
from .sweep import AXES, Cell, Sweep, parse_sweeps
from .units import (
    Boolean,
    Choice,
    Duration,
    Integer,
    Nullable,
    Percentage,
    PercentileList,
    Text,
    ValueType,
)
from .variants import VARIANT_KEYS, Variant, parse_variants, serialize_variant, split_expanded_name
from .weights import parse_weights

SETTINGS: dict[str, ValueType] = {
    "title": Text(),
    "notes": Text(),
    "samples": Integer((1, MAX_SAMPLES)),
    "precision": Percentage((0.01, 100)),
    "percentiles": PercentileList(PERCENTILES),
    "max_samples": Integer((1, MAX_SAMPLES)),
    "seed": Integer((0, 2**53)),
    "link": Choice(("auto", "netem", "userspace")),
    "timeout": Nullable(Duration((1, 86_400_000)), "auto"),
    "serial": Boolean(),
}
REPORT_KEYS = ("baseline", "figure", "published", "weights")
"""The keys that affect the report, and may change without invalidating stored samples."""

_TOP_LEVEL_LOCATION = "above the first table"
_SWEEP_LOCATION = "under [sweep]"
_VARIANT_LOCATION = "under a [variants.NAME] table"
_LOCATION_BY_KEY = {
    **dict.fromkeys([*SETTINGS, "baseline"], _TOP_LEVEL_LOCATION),
    **dict.fromkeys(AXES, _SWEEP_LOCATION),
    **dict.fromkeys(VARIANT_KEYS, _VARIANT_LOCATION),
}


@dataclass(frozen=True)
class Experiment:
    """The contents of an experiment file, in bytes, milliseconds and canonical names."""

    variants: Mapping[str, Variant]
    sweeps: list[Sweep]
    report_options: Mapping[str, object]
    """The raw values of REPORT_KEYS."""
    title: str = ""
    notes: str = ""
    samples: int | None = None
    """The sample count of every cell. If None, each is sampled until it reaches `precision`."""
    precision: float = DEFAULT_PRECISION_PCT
    """In percentage points. With `samples`, it only decides which values are resolved."""
    percentiles: tuple[int, ...] = DEFAULT_KEY_PERCENTILES
    max_samples: int = 20_000
    seed: int = 1
    link: str = "auto"
    timeout: float | None = None
    """In milliseconds. If None, the runner computes a timeout for each cell."""
    serial: bool = False
    is_paired: bool = True
    """Whether all cells share lane seeds. It is not a key: only a stored run can be unpaired."""

    @classmethod
    def from_file(cls, path: Path) -> Self:
        content = read_file(path, MAX_EXPERIMENT_BYTES)
        with error_context(str(path)):
            try:
                document = tomllib.loads(content.decode("utf-8-sig"))
            except UnicodeDecodeError as error:
                line = content.count(b"\n", 0, error.start) + 1
                raise InputError(f"line {line} is not UTF-8; save the file as UTF-8") from None
            except tomllib.TOMLDecodeError as error:
                raise InputError(_format_syntax_error(error)) from None
            except (ValueError, RecursionError) as error:
                raise InputError(f"not valid TOML: {error}") from None
            return cls.from_table(document, path.parent)

    @classmethod
    def from_table(cls, document: Mapping[str, object], base_directory: Path = Path()) -> Self:
        """Parses the contents of a file. Its paths are relative to `base_directory`."""
        _check_key_locations(document)
        table = normalize_keys(document, [*SETTINGS, "variants", "sweep", *REPORT_KEYS])
        variants = parse_variants(table.get("variants"), base_directory)
        if table.get("published"):
            table["published"] = expand_published_files(
                table["published"], base_directory, list(variants)
            )
        experiment = cls(
            variants,
            parse_sweeps(table.get("sweep", {}), list(variants)),
            {key: table[key] for key in REPORT_KEYS if table.get(key)},
        ).with_settings(**{key: table[key] for key in SETTINGS if key in table})
        _ = experiment.baseline, experiment.figures, experiment.weights  # Validates them.
        return experiment

    def with_settings(self, **raw_settings: object) -> Self:
        """A copy with these top-level keys replaced. A value of None leaves its key unchanged.

        `precision` or `max_samples` without `samples` replaces a fixed sample count.
        """
        settings: dict[str, Any] = {}
        for key, raw_value in raw_settings.items():
            if raw_value is not None:
                with error_context(key):
                    settings[key] = SETTINGS[key].parse_value(raw_value)
        if settings.keys() >= {"samples", "max_samples"}:
            raise InputError(
                "samples fixes the count of every cell, and max_samples limits a count that"
                " precision decides; give only one of them"
            )
        if settings.keys() & {"precision", "max_samples"}:
            settings.setdefault("samples", None)
        return replace(self, **settings)

    def with_baseline(self, raw_baseline: object) -> Self:
        """A copy with this baseline, without the published differences from another baseline."""
        if not raw_baseline:
            return self
        updated_options = {**self.report_options, "baseline": raw_baseline}
        current_baseline = self.baseline or {"variant": next(iter(self.variants))}
        if self.published and parse_baseline(raw_baseline, list(self.variants)) != current_baseline:
            table_spec_pairs = zip(
                as_list(updated_options["published"]), self.published, strict=True
            )
            updated_options["published"] = [
                table for table, spec in table_spec_pairs if not spec.shows_difference
            ]
        return replace(self, report_options=updated_options)

    @cached_property
    def cells(self) -> list[Cell]:
        """The union of the sweeps."""
        return list(dict.fromkeys([*sweep.generate_cells() for sweep in self.sweeps]))

    @property
    def connections(self) -> int:
        """The total for a fixed `samples`, and otherwise its upper limit."""
        return len(self.cells) * (self.samples or self.max_samples)

    @property
    def key_percentiles(self) -> tuple[int, ...]:
        """`percentiles`, and those that a figure draws."""
        drawn_percentiles = (*spec.drawn_percentiles for spec in self.figures)
        return tuple(sorted({*self.percentiles, *drawn_percentiles}))

    @property
    def baseline(self) -> dict[str, Any]:
        return parse_baseline(self.report_options.get("baseline", {}), list(self.variants))

    @property
    def figures(self) -> list[FigureSpec]:
        raw_tables = self.report_options.get("figure")
        if not raw_tables:  # Avoids importing pydantic.
            return []
        return parse_specs("figure", raw_tables, FigureSpec, list(self.variants))

    @property
    def published(self) -> list[PublishedSpec]:
        raw_tables = self.report_options.get("published")
        if not raw_tables:
            return []
        return parse_specs("published", raw_tables, PublishedSpec, list(self.variants))

    @property
    def weights(self) -> dict[str, list[LevelWeight]]:
        return parse_weights(self.report_options.get("weights", {}))

    @property
    def variant_origins(self) -> dict[str, VariantOrigin]:
        return {name: VariantOrigin(*split_expanded_name(name)) for name in self.variants}

    @cached_property
    def comparison_groups(self) -> dict[Cell, int]:
        """An id for each cell, shared by cells at one point and by cells linked by the baseline."""
        with convert_analysis_errors():
            group_ids = find_comparison_groups(
                [cell.columns for cell in self.cells],
                self.describe_variants(),
                self.variant_origins,
                self.baseline,
            )
        return dict(zip(self.cells, group_ids, strict=True))

    def describe_variants(self) -> dict[str, dict[str, Any]]:
        """The variants for reports, without the user's paths.

        All have the same keys. An unset key is None, which is also the value of `"none"` in a list
        such as `["none", "zlib"]`.
        """
        used_keys = {*variant for variant in self.variants.values()}
        used_keys |= {*split_expanded_name(name)[1] for name in self.variants}
        keys = [key for key in VARIANT_KEYS if key in used_keys]

        def describe_value(value: object) -> object:
            if isinstance(value, CertificateFile):
                return value.stored_name
            return None if isinstance(value, PrivateKeyFile) else value

        return {
            name: {
                key: describe_value(variant.get(key, VARIANT_KEYS[key].implicit_value))
                for key in keys
            }
            for name, variant in self.variants.items()
        }

    def validate_report_specs(self) -> None:
        """Raises InputError if a value of REPORT_KEYS fits no cell."""
        if self.report_options:
            with convert_analysis_errors():
                validate_specs(
                    [cell.columns for cell in self.cells],
                    self.describe_variants(),
                    self.variant_origins,
                    self.baseline,
                    self.figures,
                    self.published,
                    self.weights,
                )

    @property
    def certificate_files(self) -> list[CertificateFile]:
        values = (*variant.values() for variant in self.variants.values())
        return list(dict.fromkeys(value for value in values if isinstance(value, CertificateFile)))

    def to_toml(self) -> bytes:
        """The experiment as TOML. It refers to `certificate_files` by their stored names."""
        document = {
            **{
                key: value_type.serialize_value(getattr(self, key))
                for key, value_type in SETTINGS.items()
                if key != ("max_samples" if self.samples else "samples")
            },
            "variants": {name: serialize_variant(keys) for name, keys in self.variants.items()},
            "sweep": [sweep.to_table() for sweep in self.sweeps],
            **self.report_options,
        }
        # A multi-line string would lose its carriage returns.
        is_multiline_allowed = "\\r" not in repr(document)
        try:
            content = tomli_w.dumps(document, multiline_strings=is_multiline_allowed).encode()
        except TypeError as error:
            raise InputError(f"the experiment has a value that TOML cannot hold: {error}") from None
        check_limit(len(content), MAX_EXPERIMENT_BYTES, "bytes of experiment")
        return content


def _check_key_locations(document: Mapping[str, object]) -> None:
    """Rejects a key in the wrong table. In TOML, a key belongs to the last header above it."""
    sweeps, variants = document.get("sweep"), document.get("variants")
    for location, tables in (
        (_TOP_LEVEL_LOCATION, [document]),
        (_SWEEP_LOCATION, sweeps if isinstance(sweeps, list) else [sweeps]),
        (_VARIANT_LOCATION, variants.values() if isinstance(variants, Mapping) else []),
    ):
        for key in (*table for table in tables if isinstance(table, Mapping)):
            if _LOCATION_BY_KEY.get(key, location) != location:
                raise InputError(f"the key {key} belongs {_LOCATION_BY_KEY[key]}, not {location}")


def _format_syntax_error(error: tomllib.TOMLDecodeError) -> str:
    """The parser's message and the offending line, with non-ASCII characters escaped."""
    message = f"not valid TOML: {error}"
    if line := error.doc.split("\n")[error.lineno - 1].rstrip("\r"):
        key, separator, value = line.partition("=")
        message += f": {line[:80]!a}"
        if separator and value.strip()[:1].isalnum() and key.isascii() and "\r" not in line:
            message += '. Names and values with units need quotes, as in "35ms"'
    return message
