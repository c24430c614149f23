import subprocess
import sys

import notetree as package


def test_importing_the_library_loads_nothing_slow():
    script = "import sys, notetree; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "typer", "rich", "jinja2", "yaml"} & set(loaded)


def test_every_export_exists():
    assert all(hasattr(package, name) for name in package.__all__)


def test_version_and_completion(notetree):
    assert notetree("--version").out == f"notetree {package.__version__}\n"
    assert "--install-completion" in notetree("--help").out
