import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
OURS = SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]


def normal(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported():
    for path in (path for package in OURS for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_everything_that_is_imported_is_declared_and_pinned():
    project = SETTINGS["project"]
    extras = project["optional-dependencies"]
    declared = set(map(normal, project["dependencies"] + extras["postgres"] + extras["cluster"]))
    homes = packages_distributions()
    foreign = set(imported()) - set(OURS) - sys.stdlib_module_names - {"_typeshed"}
    assert [name for name in sorted(foreign) if declared.isdisjoint(map(normal, homes[name]))] == []
    pinned = {normal(line) for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line}
    assert declared - pinned == set()
