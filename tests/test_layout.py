import ast
import subprocess
import sys
from pathlib import Path

import pytest

import partwhole

PACKAGE = Path(partwhole.__file__).parent
LAYERS = [
    "__main__", "cli", "__init__", "sklearn", "api", "inspection", "comparison", "training", "runs",
    "report", "models", "tasks", "figures", "evaluation", "datasets", "data", "nn", "geometry",
    "ops", "settings", "optim", "bounds", "distributed", "seeding", "files", "extras", "machine",
    "errors",
]  # fmt: skip


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for top, *rest in (name.split(".") for name in names):
            if top == "partwhole":
                yield rest[0] if rest and rest[0] in LAYERS else "__init__"


def test_imports_point_down_the_layout():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for imported in imported_layers(path):
            assert LAYERS.index(imported) >= LAYERS.index(layer), f"{path} imports {imported}"


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"], ["train", "scae", "--help"]])
def test_help_does_not_import_torch(words):
    program = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules));"
        f"from partwhole.cli import main; main({words})"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "usage: partwhole" in result.stdout
    assert result.stdout.splitlines()[-1] == "False"
    assert result.stderr == ""


def test_a_model_holds_only_what_is_the_networks():
    from partwhole.models.base import Model

    members = {*vars(Model), *Model.__annotations__, "config", "task", "memory"}
    assert len([name for name in members if not name.startswith("_")]) <= 16
