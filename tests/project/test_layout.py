"""The tree against what docs/architecture.md and the README say of it."""

import re
import tomllib
from collections import defaultdict
from graphlib import TopologicalSorter
from itertools import takewhile
from operator import eq
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
MARKDOWN_PATHS = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
ALLOWED_DEPENDENCIES = {
    "crypto/ifma": set(),
    "crypto": {"ifma"},
    "tls/engine": {"crypto"},
    "tls/stream": {"tls"},
    "client": {"stream"},
    "server": {"stream"},
    "netns": set(),
    "lab/runner": {"crypto", "tls", "stream", "client", "server", "netns"},
}


@pytest.mark.parametrize("crate_directory", ALLOWED_DEPENDENCIES)
def test_crate_has_only_allowed_dependencies(crate_directory):
    dependencies = tomllib.loads((REPOSITORY_ROOT / crate_directory / "Cargo.toml").read_text())[
        "dependencies"
    ]
    workspace_dependencies = {
        name.removeprefix("pqlab-") for name in dependencies if name.startswith("pqlab-")
    }
    assert workspace_dependencies <= ALLOWED_DEPENDENCIES[crate_directory]
    assert "rustls" not in dependencies, "rustls is a peer for tests and benchmarks only"


def test_analysis_imports_neither_pqlab_nor_subprocess():
    source_paths = list(REPOSITORY_ROOT.glob("analysis/**/*.py"))
    assert source_paths
    for source_path in source_paths:
        assert not re.search(
            r"^\s*(import|from) (pqlab|subprocess)\b", source_path.read_text(), re.M
        )


def test_readme_lists_every_page():
    listed_pages = set(
        re.findall(r"\(docs/([\w-]+\.md)\)", (REPOSITORY_ROOT / "README.md").read_text())
    )
    assert listed_pages == {page_path.name for page_path in REPOSITORY_ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("page_path", MARKDOWN_PATHS, ids=lambda page_path: page_path.name)
def test_markdown_link_targets_exist(page_path):
    broken_links = []
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page_path.read_text()
    ):
        target_path = page_path.parent / path if path else page_path
        if not target_path.exists() or (anchor and anchor not in list_anchors(target_path)):
            broken_links.append(f"{path}#{anchor}")
    assert not broken_links


def list_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", page_path.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_runner_modules_have_no_import_cycle():
    source_root = REPOSITORY_ROOT / "lab/runner/src"
    import_graph = defaultdict(set)
    for path in source_root.rglob("*.rs"):
        importing_module = path.relative_to(source_root).with_suffix("").parts
        source_code = path.read_text().partition("#[cfg(test)]")[0]
        parent_module = (
            importing_module[:-2] if importing_module[-1] == "mod" else importing_module[:-1]
        )
        for path_root, imported_path in re.findall(
            r"^use (crate|super)::([\w:]+)", source_code, re.M
        ):
            imported_module = (
                *(parent_module if path_root == "super" else ()),
                *imported_path.split("::"),
            )
            # The edge joins the two siblings under the deepest module that contains both.
            common_depth = sum(
                takewhile(bool, map(eq, importing_module, imported_module, strict=False))
            )
            if "tests" not in importing_module and common_depth < min(
                len(importing_module), len(imported_module)
            ):
                import_graph[importing_module[: common_depth + 1]].add(
                    imported_module[: common_depth + 1]
                )
    assert ("sweep", "lag") in import_graph["sweep", "shard"]
    TopologicalSorter(import_graph).prepare()
