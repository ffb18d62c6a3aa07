"""The shape of the package, as docs/architecture.md describes it."""

import ast
import graphlib

from support import ROOT

PACKAGE = ROOT / "src" / "proctor"
LAYERS = [
    *("__main__", "__init__", "harness", "harnest", "testing"),
    *("cli", "viewer", "pytest_plugin", "runs", "config", "engine", "langsmith", "agents", "tracing"),
    *("datasets", "scorers", "render", "store", "analysis", "model", "_util"),
]
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


def imports_of(module):
    """Every module of ours that it imports, also inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            assert not ast.unparse(node).split()[1].startswith("proctor"), f"{module} has an absolute import"
        elif isinstance(node, ast.ImportFrom):
            base = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
            for alias in node.names:
                candidates = [(*base, alias.name), (*base, alias.name, "__init__"), base, (*base, "__init__")]
                yield next(each for each in candidates if each in MODULES)


GRAPH = {module: set(imports_of(module)) for module in MODULES}


def test_the_root_holds_only_what_users_import():
    assert {module[0] for module in MODULES if len(module) == 1} == set(LAYERS[:5])


def test_imports_point_down():
    edges = [(source, target) for source, targets in GRAPH.items() for target in targets]
    assert len(edges) > len(MODULES)
    assert [(source, target) for source, target in edges if LAYERS.index(target[0]) < LAYERS.index(source[0])] == []


def test_there_is_no_cycle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(MODULES)


def test_no_two_classes_of_different_modules_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in MODULES.values())
    names = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert [name for name in names if names.count(name) > 1 and not name.startswith("_")] == []
