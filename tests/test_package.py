import gc
import subprocess
import sys
from contextlib import suppress

import pytest

import notetree as package


def test_importing_the_library_loads_nothing_slow():
    script = "import sys, notetree; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "typer", "rich", "jinja2", "yaml"} & set(loaded)


@pytest.mark.parametrize("path", ["a.md", "broken.smm"])
@pytest.mark.parametrize("is_on", [False, True])
def test_a_merge_leaves_the_collector_as_it_was(request, path, is_on):
    request.addfinalizer(gc.enable)
    (gc.enable if is_on else gc.disable)()
    with suppress(package.NotetreeError):
        package.merge_text("a\n", "b\n", "c\n", path=path)
    assert gc.isenabled() is is_on


def test_every_export_exists():
    assert all(hasattr(package, name) for name in package.__all__)


def test_version_and_completion(notetree):
    assert notetree("--version").out == f"notetree {package.__version__}\n"
    assert "--install-completion" in notetree("--help").out
