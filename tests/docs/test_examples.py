"""Runs the examples of each page in order, as a reader would, with fewer samples."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

from pqlab.cli.app import app
from pqlab.config.catalog import get_catalog
from pqlab.config.runner_binary import run_subcommand

REPOSITORY_ROOT = Path(__file__).parents[2]
MARKDOWN_PATHS = subprocess.check_output(
    ["git", "ls-files", "*.md"], cwd=REPOSITORY_ROOT, text=True
).splitlines()
EXECUTED_LANGUAGES = ("sh", "python", "toml")
# These measure speed or leakage, for minutes and on an idle machine, so CI cannot run them.
BENCHMARK_TARGETS = {"bench", "test-timing"}

SHELL_WRAPPERS = f"""
pqlab() {{
    case "$1 $2" in
        "paper --export") ;;
        compare* | run* | paper*) set -- "$@" --samples 6 --timeout 15s ;;
        kernels*) set -- "$@" --seconds 1 ;;
    esac
    command pqlab "$@"
}}
# The build is done. CI runs the other targets, so this only checks that they exist.
make() {{
    case "$1" in
        demo) command make --file {REPOSITORY_ROOT}/Makefile --old-file build BIN="$scripts" demo ;;
        *) command make --dry-run --directory {REPOSITORY_ROOT} "$@" >/dev/null ;;
    esac
}}
scripts=$(dirname "$(type -P pqlab)")
"""

# Prepended to a fragment that has only [[figure]] or [[published]] tables.
EXPERIMENT_PREFIX = """
variants = ["classical", "pq"]
[sweep]
bandwidth = "1Mbit"
loss = {}
size = [0, "50KiB"]
"""


def parse_markdown(page_path):
    return MarkdownIt("js-default").parse((REPOSITORY_ROOT / page_path).read_text())


def list_code_blocks(page_path):
    """Each block's language, the file name that the reader saves it under, and its text."""
    return [
        (*token.info.partition(" ")[::2], token.content)
        for token in parse_markdown(page_path)
        if token.type in ("fence", "code_block")
    ]


def wrap_script_for_netem(script):
    """Runs `script` in the guest if the host's kernel lacks netem."""
    probe_arguments = ["probe", "--rtt-ms=1", "--bandwidth-mbit=50", "--loss-pct=0"]
    if run_subcommand(probe_arguments)[0]["netem"]:
        return script
    return f"tools/guest/run guest bash -ec {shlex.quote(script)}"


def replace_unavailable_kernels(script):
    """Lets an example for another CPU's kernels run on this one."""
    for kernel_set in get_catalog()["kernels"]:
        if not kernel_set["available"]:
            script = re.sub(rf"(--kernels \S*){kernel_set['name']}\b", r"\1portable", script)
    return script


def generate_script_lines(page_path, directory):
    for block_index, (language, file_name, block_text) in enumerate(list_code_blocks(page_path)):
        block_text = replace_unavailable_kernels(block_text)
        example_path = directory / (file_name or f"example{block_index}.{language}")
        if language == "python":
            example_path.write_text(f"import pqlab\n{block_text}")
            yield f"python {example_path}"
        elif language == "toml":
            if "variants" not in tomllib.loads(block_text):
                loss_rates = ["0%"] if "[[published]]" in block_text else ["0%", "1%"]
                block_text = EXPERIMENT_PREFIX.format(loss_rates) + block_text
            example_path.write_text(block_text)
            yield f"pqlab run {example_path} --dry-run"
        elif language == "sh" and "netns/scripts/" in block_text:
            yield wrap_script_for_netem(block_text)
        elif language == "sh":
            # A reader waits for a background program to start before typing the next line.
            yield re.sub(r"( &)( +#.*)?$", r"\1 sleep 4", block_text, flags=re.M)


@pytest.mark.parametrize(
    "page_path",
    [
        page_path
        for page_path in MARKDOWN_PATHS
        if any(block[0] in EXECUTED_LANGUAGES for block in list_code_blocks(page_path))
    ],
)
def test_documentation_examples_exit_successfully(page_path, tmp_path, cli):
    for directory in "experiments", "netns", "tools", "target", ".cache":
        (tmp_path / directory).symlink_to(REPOSITORY_ROOT / directory)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    cli("certs", "--signature=ecdsa_p256", "--out=site")
    (tmp_path / "fullchain.pem").symlink_to("site/chain.pem")
    script = "\n".join(
        [
            "set -ex",
            "ip link set lo up",
            SHELL_WRAPPERS,
            *generate_script_lines(page_path, tmp_path),
        ]
    )
    if "tools/guest/run" in script:  # It may have to download, and the script has no network.
        subprocess.run([REPOSITORY_ROOT / "tools/guest/prepare"], check=True)
    search_path = [
        Path(sys.executable).parent,
        REPOSITORY_ROOT / ".cache/peers/bin",
        os.environ["PATH"],
        "/sbin",
    ]
    # A network namespace keeps fixed ports free, and a PID namespace ends all processes on exit.
    user_flags = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare_argv = ["unshare", *user_flags, "--net", "--pid", "--kill-child", "--mount-proc"]
    process = subprocess.run(
        [*unshare_argv, "bash", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": os.pathsep.join(map(str, search_path)), "HEAD": "127.0.0.1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stdout[-4000:]


def find_make_targets(script):
    return set(re.findall(r"^make ([\w-]+)", script, re.M))


def is_doctest(page_path):
    grep_argv = ["git", "grep", "--quiet", f'doc = include_str!(".*{page_path}")', "*.rs"]
    return subprocess.run(grep_argv, cwd=REPOSITORY_ROOT).returncode == 0


@pytest.mark.parametrize(
    "page_path", [page_path for page_path in MARKDOWN_PATHS if list_code_blocks(page_path)]
)
def test_every_code_block_is_tested(page_path):
    external_targets = (
        find_make_targets((REPOSITORY_ROOT / ".ci/run").read_text()) | BENCHMARK_TARGETS
    )
    for language, _, block_text in list_code_blocks(page_path):
        if language in EXECUTED_LANGUAGES:
            assert find_make_targets(block_text) <= {"demo", *external_targets}
        elif language == "rust":
            assert is_doctest(page_path)
        elif language == "json":
            json.loads(block_text)
        else:
            assert language in ("text", ""), f"nothing runs {language}"
            assert not re.search(r"^(\$|pqlab|make|cargo|pip|import) ", block_text, re.M), (
                "not output"
            )


def test_inline_commands_use_only_existing_flags():
    commands_by_name = typer.main.get_command(app).commands
    inline_commands = [
        child_token.content.split()
        for page_path in MARKDOWN_PATHS
        for token in parse_markdown(page_path)
        for child_token in token.children or ()
        if child_token.type == "code_inline" and re.match(r"pqlab [a-z]", child_token.content)
    ]
    assert inline_commands
    for _, command_name, *arguments in inline_commands:
        known_flags = {
            flag for parameter in commands_by_name[command_name].params for flag in parameter.opts
        }
        if not commands_by_name[command_name].context_settings.get("ignore_unknown_options"):
            assert set(re.findall(r"--[\w-]+", " ".join(arguments))) <= known_flags, command_name
