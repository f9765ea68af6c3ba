"""The commands that measure no sweep, and the behaviour that all commands share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import pqlab
from pqlab.cli.app import app


def test_help_and_invalid_file_import_no_large_library():
    Path("bad.toml").write_text("[variants.pq]\n[sweep]\nrtt = 35\n")
    for arguments, expected_output in (
        (["compare", "--help"], "Examples:"),
        (["run", "bad.toml"], "35ms"),
    ):
        process = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "pqlab", *arguments],
            capture_output=True,
            text=True,
        )
        assert expected_output in process.stdout + process.stderr
        imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
        assert "typer" in imported_modules
        assert not imported_modules & {"numpy", "pandas", "pyarrow", "matplotlib", "distributed"}


def test_two_runs_of_one_experiment_have_no_recorded_difference(cli):
    for output_directory in "ab":
        cli("compare", "classical", "--samples=6", f"--out={output_directory}")
    assert "nothing on record" in cli("report", "a", "b", "--out=both").stdout


def test_help_lists_catalog_defaults_and_choices(cli):
    help_text = " ".join(cli("compare", "--help").stdout.split())
    assert "half in each direction. [default: 35ms]" in help_text
    assert "One of cubic, reno, bbr. [default: cubic]" in help_text


def test_unknown_forwarded_flag_is_a_one_line_error(cli):
    assert "--bogus" in cli.run_expecting_error("certs", "--signature=P-256", "--out=x", "--bogus")


def test_every_command_has_examples_and_is_in_the_manual():
    manual_text = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    for command in app.registered_commands:
        assert f"pqlab {command.name}" in command.epilog
        assert f"pqlab {command.name}" in manual_text


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_message"),
    [
        (["run", "nowhere.toml"], 2, "cannot read nowhere.toml: No such file"),
        (["report", "."], 2, "is not a results directory"),
        (["report", "a", "b", "--baseline", "variant=pq"], 2, "the first is the baseline"),
        (["compare", "hybird"], 2, "Did you mean hybrid?"),
        (["compare", "--loss", "0,0.1"], 2, 'loss: "0.1" is ambiguous'),
        (["compare", "--link", "netm"], 2, "Did you mean netem?"),
        (["compare", "--baseline", "initcwnd=20"], 2, "initcwnd"),
        (["compare", "--out", "/dev/null/results"], 3, "Not a directory"),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_failed_command_prints_one_line_error_and_sets_exit_code(
    cli, arguments, exit_code, expected_message
):
    assert expected_message in cli.run_expecting_error(*arguments, exit_code=exit_code)


def test_shell_completion_lists_commands_and_flags(cli):
    for command_line, word_index, expected_output in (
        ("pqlab comp", 1, "compare"),
        ("pqlab run --dr", 2, "--dry-run"),
    ):
        completion_env = {
            "_PQLAB_COMPLETE": "complete_bash",
            "COMP_WORDS": command_line,
            "COMP_CWORD": str(word_index),
        }
        assert cli(env=os.environ | completion_env).stdout.split() == [expected_output]


def test_list_command_prints_catalog_sizes(cli):
    (hybrid_line,) = (
        line for line in cli("list").stdout.splitlines() if line.startswith("X25519MLKEM768")
    )
    assert hybrid_line.split()[1:3] == ["1,216", "1,120"]


def test_paper_export_does_not_overwrite_an_edited_file(cli):
    cli("paper", "--export", "mine.toml")
    assert Path("mine.toml").read_bytes() == pqlab.PAPER.read_bytes()
    Path("mine.toml").write_text("edited")
    assert "exists" in cli.run_expecting_error("paper", "--export", "mine.toml")
    assert Path("mine.toml").read_text() == "edited"


def test_certs_serve_and_fetch_interoperate(cli):
    cli("certs", "--signature", "ML-DSA-44", "--chain-size", "16kB", "--out", "pem")
    file_flags = "--chain", "pem/chain.pem", "--key", "pem/key.pem"
    with cli.start_process(
        "serve", *file_flags, "--port", 0, "--groups", "p-256,x25519mlkem768,hqc128"
    ) as server:
        try:
            port = json.loads(server.stdout.readline())["port"]
            url = f"https://localhost:{port}/bytes/1000"
            fetch_argv = "fetch", url, "--ca", "pem/ca.pem", "--groups"
            fetch_result = json.loads(cli(*fetch_argv, "x25519mlkem768", "--json").stdout)
            assert {"X25519MLKEM768", "mldsa44", "1000"} <= set(map(str, fetch_result.values()))
            assert "secp256r1" in cli(*fetch_argv, "P-256").stdout
            assert "hqc128 is experimental: " in cli(*fetch_argv, "hqc128").stdout
        finally:
            server.kill()


def test_kernels_command_writes_csv_and_rejects_non_empty_directory(cli):
    cli("kernels", "--out", "kernels", "--seconds", 1)
    kernels_table = pd.read_csv("kernels/kernels.csv")
    assert (kernels_table.query("algorithm == 'X25519'")["ns_per_op"] > 100).any()
    assert "holds other files" in cli.run_expecting_error("kernels", "--out", ".")
