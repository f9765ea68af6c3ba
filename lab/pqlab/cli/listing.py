import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer
lazy from rich.table import Column, Table

from ..config.catalog import get_catalog
from ..config.presets import NETWORK_PRESETS, VARIANT_PRESETS
from .output import create_console

EXAMPLES = ("pqlab list", "pqlab list --json")


def run_command(
    as_json: Annotated[bool, typer.Option("--json", help="Print the catalog as JSON.")] = False,
) -> None:
    """List algorithms with their sizes, kernels and presets."""
    catalog = get_catalog()
    if as_json:
        presets = {"variants": VARIANT_PRESETS, "networks": NETWORK_PRESETS}
        print(json.dumps({**catalog, **presets}, indent=2))
        return
    group_size_fields = {"Client share": "client_share_bytes", "Server share": "server_share_bytes"}
    _print_algorithms("Group", catalog["groups"], group_size_fields)
    signature_size_fields = {"Public key": "public_key_bytes", "Signature": "signature_bytes"}
    _print_algorithms("Signature", catalog["signatures"], signature_size_fields)
    _print_table(["Cipher"], ([entry["name"]] for entry in catalog["ciphers"]))
    _print_table(
        ["Kernels", "Available", "Description"],
        (
            [entry["name"], "yes" if entry["available"] else "no", entry["description"]]
            for entry in catalog["kernels"]
        ),
    )
    _print_table(
        ["Variant", "Group", "Signature", "Certificate"],
        (
            [name, keys["group"], keys["signature"], keys.get("certificate_type", "x509")]
            for name, keys in VARIANT_PRESETS.items()
        ),
    )
    _print_table(
        ["Network", "Round trip", "Bandwidth", "Uplink", "Queue"],
        ([name, *map(str, keys.values())] for name, keys in NETWORK_PRESETS.items()),
    )


def _print_algorithms(
    heading: str, entries: Iterable[Mapping[str, Any]], size_fields: Mapping[str, str]
) -> None:
    """`size_fields` maps the heading of each size column to its field in the catalog."""
    rows = (
        [entry["name"], *(entry[field] for field in size_fields.values()), _format_notes(entry)]
        for entry in entries
    )
    _print_table([heading, *(f"{name} (B)" for name in size_fields), "Notes"], rows)


def _format_notes(entry: Mapping[str, Any]) -> str:
    tags = [field.replace("_", "-") for field in ("post_quantum", "experimental") if entry[field]]
    return ", ".join(filter(None, [*tags, entry["note"]]))


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (
        Column(heading, justify="right" if "(B)" in heading else "left", overflow="fold")
        for heading in headings
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{value:,}" if isinstance(value, int) else str(value) for value in row))
    create_console().print(table, "")
