import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_run_one_way():
    allowed = {
        "kernels": {"kernels"},
        "formats": {"formats", "kernels", "errors"},
        "plots": {"plots", "kernels"},
        "store": {"store", "errors"},
    }
    for package, others in allowed.items():
        for path in (ROOT / "lake" / package).glob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text()))
            modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            assert {m.split(".")[1] for m in modules if m.startswith("lake.")} <= others, path
