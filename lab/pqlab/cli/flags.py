"""Flags that several commands share, and flags that are derived from axes and variant keys."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from ..config.parsing import split_commas
from ..config.sweep import AXES
from ..config.units import Choice, Nullable
from ..config.variants import VARIANT_KEYS
from ..errors import MachineError, error_context

type CommandFunction = Callable[..., None]
type FlagSpecs = Mapping[str, tuple[Any, Any]]
"""Each flag's annotation and default, by parameter name."""

BaselineFlag = Annotated[
    str | None,
    typer.Option(metavar="KEY=VALUE,...", help="The cells that the others are compared with."),
]


class CatalogHelpCommand(TyperCommand):
    """Adds choices and defaults to the help, so that the catalog is read only for `--help`."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        with suppress(MachineError):  # The rest of the help is useful without a runner.
            for option in self.params:
                if isinstance(option, TyperOption) and option.name:
                    option.help = f"{option.help or ''}{_describe_values(option.name)}"
        super().format_help(ctx, formatter)


def _describe_values(key: str) -> str:
    key_definition = AXES.get(key) or VARIANT_KEYS.get(key)
    value_type = key_definition.value_type if key_definition else None
    if isinstance(value_type, Nullable):
        value_type = value_type.inner_type
    choices_text = (
        f" One of {', '.join(value_type.names)}." if isinstance(value_type, Choice) else ""
    )
    return choices_text + (f" [default: {AXES[key].raw_default}]" if key in AXES else "")


def format_examples(*lines: str) -> str:
    # The backspace stops the help formatter from joining the lines.
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def format_flag_name(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def _define_option(metavar: str, help: str, value_type: Any = str) -> tuple[Any, None]:
    return Annotated[value_type | None, typer.Option(metavar=metavar, help=help)], None


def _define_switch(key: str, help: str) -> tuple[Any, bool]:
    return Annotated[bool, typer.Option(format_flag_name(key), help=help)], False


RUN_FLAGS: FlagSpecs = {
    "out": _define_option("DIR", "The results directory. A partial run in it is resumed.", Path),
    "samples": _define_option("N", "A fixed number of connections in each cell."),
    "precision": _define_option(
        "PERCENT", "Sample until each increase is known to this many points. [default: 5%]"
    ),
    "percentiles": _define_option("A,B", "The percentiles to resolve. [default: 50,90]"),
    "max_samples": _define_option("N", "The most connections in a cell, with a precision."),
    "seed": _define_option("N", "Seeds losses, jitter and the order of connections."),
    "link": _define_option("LINK", "userspace or netem. The default, auto, is userspace."),
    "timeout": _define_option("TIME", "For one connection, such as 60s."),
    "serial": _define_switch("serial", "Open one connection at a time."),
    "scheduler": _define_option("ADDRESS", "Distribute the sweep over this Dask cluster."),
    "dry_run": _define_switch("dry_run", "Print the cells, connections, time and disk, and exit."),
}
ALLOW_COMMANDS_FLAG: FlagSpecs = {
    "allow_commands": _define_switch("allow_commands", "Run the file's external programs.")
}
SWEEP_FLAGS: FlagSpecs = {
    key: _define_option("A,B", axis.help, list[str]) for key, axis in AXES.items()
}
VARIANT_FLAGS: FlagSpecs = {
    name: _define_option("FILE" if key.is_file else "A,B", key.help, list[str])
    for name, key in VARIANT_KEYS.items()
    if not key.is_command and name not in ("group", "signature")
}


def add_flags(*flag_specs: FlagSpecs) -> Callable[[CommandFunction], CommandFunction]:
    """A decorator that adds these flags to a command, which receives them as `**flags`."""

    def decorate_command(function: CommandFunction) -> CommandFunction:
        *declared_parameters, _ = inspect.signature(function).parameters.values()
        added_parameters = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
            )
            for specs in flag_specs
            for name, (annotation, default) in specs.items()
        ]
        function.__signature__ = inspect.Signature([*declared_parameters, *added_parameters])  # type: ignore[attr-defined]
        return function

    return decorate_command


def split_values(raw_values: Iterable[str] | None) -> list[str]:
    """The values of a flag or an argument, which may be repeated or comma-separated."""
    return [*split_commas(raw_text) for raw_text in raw_values or ()]


def pop_experiment_keys(flags: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Removes these sweep or variant flags, and returns the given ones as experiment keys."""
    experiment_keys = {}
    for name in names:
        if raw_values := flags.pop(name):
            is_file = name in VARIANT_KEYS and VARIANT_KEYS[name].is_file
            values = raw_values if is_file else split_values(raw_values)
            experiment_keys[name] = values if len(values) > 1 else values[0]
    return experiment_keys


def parse_variant_flag(key: str, raw_value: str | None) -> Any:
    with error_context(format_flag_name(key)):
        return None if raw_value is None else VARIANT_KEYS[key].value_type.parse_value(raw_value)


def build_groups_argv(raw_value: str | None) -> list[str]:
    """The runner's `--groups` flag, if the user gave one."""
    if not raw_value:
        return []
    with error_context("--groups"):
        return [
            "--groups",
            VARIANT_KEYS["key_shares"].value_type.parse_value(raw_value.replace(",", ":")),
        ]
