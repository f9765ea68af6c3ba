"""The import graph of pqlab_analysis."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import pqlab_analysis

PACKAGE_DIRECTORY = Path(pqlab_analysis.__file__).parent


def build_import_graph():
    """Maps each module to those it imports, including lazy, local and type-checking imports."""
    paths_by_module = {
        ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts): path
        for path in PACKAGE_DIRECTORY.rglob("*.py")
    }
    import_graph = {module: set() for module in paths_by_module}
    for module, path in paths_by_module.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                package = module.rpartition(".")[0]
                source_module = resolve_name("." * node.level + (node.module or ""), package)
                candidate_modules = {
                    source_module,
                    *(f"{source_module}.{alias.name}" for alias in node.names),
                }
                import_graph[module] |= candidate_modules & paths_by_module.keys()
    return import_graph


def test_modules_have_no_import_cycle():
    import_graph = build_import_graph()
    assert "pqlab_analysis.cells" in import_graph["pqlab_analysis.baseline"]
    # static_order raises CycleError for a cycle.
    assert set(TopologicalSorter(import_graph).static_order()) == set(import_graph)


def test_subpackages_import_only_from_lower_layers():
    layer_names = ["statistics", "charts", "reports", "trace"]
    import_edges = {
        (module.split(".")[1], imported_module.split(".")[1])
        for module, imported_modules in build_import_graph().items()
        for imported_module in imported_modules
    }
    layer_edges = [edge for edge in import_edges if set(edge) <= set(layer_names)]
    assert ("charts", "statistics") in layer_edges
    assert all(
        layer_names.index(source_module) >= layer_names.index(target_module)
        for source_module, target_module in layer_edges
    )


@pytest.mark.parametrize(
    ("imported_names", "excluded_modules"),
    [
        ("Study, find_comparison_groups", {"numpy", "pandas", "matplotlib", "pydantic"}),
        ("FigureSpec, validate_specs", {"numpy", "pandas", "matplotlib"}),
        ("write_report", {"scipy", "matplotlib.pyplot", "dpkt"}),
    ],
)
def test_importing_public_names_does_not_load_excluded_modules(imported_names, excluded_modules):
    source_code = f"import sys; from pqlab_analysis import {imported_names}; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", source_code], text=True).split()
    assert "pqlab_analysis.study" in loaded_modules
    assert not excluded_modules & set(loaded_modules)
