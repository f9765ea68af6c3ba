import os
import sys
import tomllib
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _add_peers_to_path(monkeypatch):
    monkeypatch.setenv("PATH", str(REPOSITORY_ROOT / ".cache/peers/bin"), prepend=os.pathsep)


@pytest.fixture(scope="session")
def example_variants():
    """The variants of experiments/outside.toml."""
    return tomllib.loads((REPOSITORY_ROOT / "experiments/outside.toml").read_text())["variants"]


@pytest.fixture(params=["current", "unprivileged"])
def cli_as_each_user(request, cli):
    """`cli`, as the current user and as one without capabilities."""
    if request.param == "unprivileged":
        unshare_prefix = ["unshare", "--map-user=1000", "--map-group=1000"]
        cli.build_argv = lambda *arguments: [
            *unshare_prefix,
            sys.executable,
            "-m",
            "pqlab",
            *map(str, arguments),
        ]
    return cli
