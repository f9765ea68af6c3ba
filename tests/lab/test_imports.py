"""The import graph of the package, including lazy imports and those inside functions."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pqlab

PACKAGE_ROOT = Path(pqlab.__file__).parent
LAYERS = ["__main__", "cli", "api", "execution", "trace", "storage", "config", "errors", "version"]


def build_import_graph():
    """The modules of pqlab that each of its modules imports."""
    paths_by_module = {
        ".".join(path.relative_to(PACKAGE_ROOT.parent).with_suffix("").parts): path
        for path in PACKAGE_ROOT.rglob("*.py")
    }
    import_graph = {}
    for module, path in paths_by_module.items():
        imported_names = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported_names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                relative_name = "." * node.level + (node.module or "")
                base_module = resolve_name(relative_name, module.rpartition(".")[0])
                submodules = (f"{base_module}.{alias.name}" for alias in node.names)
                imported_names |= {
                    name if name in paths_by_module else base_module for name in submodules
                }
        import_graph[module] = paths_by_module.keys() & {
            *(name, f"{name}.__init__") for name in imported_names
        }
    return import_graph


def get_layer_index(module):
    return ["__init__", *LAYERS].index(module.split(".")[1])


def test_each_package_imports_only_lower_layers():
    import_edges = [
        (source_module, target_module)
        for source_module, target_modules in build_import_graph().items()
        for target_module in target_modules
    ]
    assert ("pqlab.api", "pqlab.execution.cluster") in import_edges
    assert [
        edge for edge in import_edges if get_layer_index(edge[0]) > get_layer_index(edge[1])
    ] == []


def test_import_graph_has_no_cycle():
    import_graph = build_import_graph()
    assert set(graphlib.TopologicalSorter(import_graph).static_order()) == import_graph.keys()


def test_pqlab_trace_resolves_to_api_function():
    assert pqlab.trace is pqlab.api.trace
