import ast

from support import ROOT

PACKAGE = ROOT / "src" / "proctor"
ORDER = [
    *("_version", "model", "loop", "failures", "references", "pricing", "settings"),
    *("analysis", "store", "render", "tracing", "agents", "scorers", "langsmith", "datasets"),
    *("engine", "report", "run", "suite"),
    *("testing", "stored_runs", "calibrating", "harness", "cli", "harnest", "pytest_plugin", "__init__", "__main__"),
]


def imports():
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for target in [node.module] if node.module else [alias.name for alias in node.names]:
                    yield parts[0], target.partition(".")[0]


def test_imports_point_one_way():
    upward = {(source, target) for source, target in imports() if ORDER.index(target) > ORDER.index(source)}
    assert not upward
