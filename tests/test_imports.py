"""The shape of the package's imports."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "wloadctl").rglob("*.py")
}


def imported_by(path):
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for statement in ast.walk(ast.parse(path.read_text())):
        if isinstance(statement, ast.ImportFrom):
            module = resolve_name("." * statement.level + (statement.module or ""), package)
            yield from (
                f"{module}.{each.name}" if f"{module}.{each.name}" in FILES else module for each in statement.names
            )


def test_no_modules_import_each_other_even_for_their_types():
    graph = {name: set(imported_by(path)) & FILES.keys() for name, path in FILES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)
