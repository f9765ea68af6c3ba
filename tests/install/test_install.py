"""Each installation method, into a clean environment outside the checkout.

Every case compiles the runner. `-k wheel` alone covers the sdist's contents too, since the wheel is
built from it. Set CARGO_TARGET_DIR to reuse the dependencies of an earlier build; the wheel is then
built with this environment's build requirements.
"""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def run_isolated_command(tmp_path_factory):
    """Runs a program without the checkout on its search paths, and without libclang settings."""
    excluded_variables = {
        "PYTHONPATH",
        "VIRTUAL_ENV",
        "CMAKE",
        "LIBCLANG_PATH",
        "BINDGEN_EXTRA_CLANG_ARGS",
    }
    env = {name: value for name, value in os.environ.items() if name not in excluded_variables}
    search_directories = env["PATH"].split(os.pathsep)
    env["PATH"] = os.pathsep.join(
        path for path in search_directories if not Path(path, "pqlab-runner").exists()
    )
    target_directory = env.get("CARGO_TARGET_DIR") or tmp_path_factory.mktemp("target")
    env["CARGO_TARGET_DIR"] = str(Path(target_directory).absolute())

    def run_program(*arguments, cwd):
        process = subprocess.run(arguments, cwd=cwd, env=env, capture_output=True, text=True)
        assert process.returncode == 0, (process.stdout + process.stderr)[-4000:]

    return run_program


@pytest.fixture
def wheel(run_isolated_command, tmp_path):
    # An isolated build has a new LIBCLANG_PATH, for which cargo rebuilds bindgen and then liboqs.
    isolation_flags = ["--no-isolation"] if "CARGO_TARGET_DIR" in os.environ else []
    build_arguments = *isolation_flags, "--outdir", tmp_path / "dist", REPOSITORY_ROOT
    run_isolated_command(sys.executable, "-m", "build", *build_arguments, cwd=tmp_path)
    (artifact_path,) = tmp_path.glob("dist/*.whl")
    return artifact_path


@pytest.fixture
def sdist(run_isolated_command, tmp_path):
    run_isolated_command(
        sys.executable,
        "-m",
        "build",
        "--sdist",
        "--outdir",
        tmp_path / "dist",
        REPOSITORY_ROOT,
        cwd=tmp_path,
    )
    (artifact_path,) = tmp_path.glob("dist/*.tar.gz")
    return artifact_path


@pytest.fixture
def git_url():
    return f"git+{REPOSITORY_ROOT.as_uri()}"


@pytest.mark.parametrize("source_fixture_name", ["wheel", "sdist", "git_url"])
def test_installed_pqlab_writes_summary_and_figures(
    source_fixture_name, request, run_isolated_command, tmp_path
):
    run_isolated_command(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    bin_directory = tmp_path / "env/bin"
    run_isolated_command(
        bin_directory / "pip", "install", request.getfixturevalue(source_fixture_name), cwd=tmp_path
    )
    assert not list(tmp_path.glob("env/lib/*/site-packages/distributed")), "Dask is an extra"

    run_isolated_command(bin_directory / "pqlab", "compare", cwd=tmp_path)
    summary = pd.read_csv(tmp_path / "results/compare/summary.csv")
    assert set(summary["variant"]) == {"classical", "hybrid", "pq"}
    assert (summary["failed"] == 0).all()

    run_isolated_command(bin_directory / "pqlab", "paper", "--samples", "20", cwd=tmp_path)
    figure_names = {path.stem for path in tmp_path.glob("results/paper/figures/*.pdf")}
    assert figure_names >= {f"fig{number}" for number in range(1, 7)}
