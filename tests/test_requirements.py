"""What can be checked of the declared lower bounds without installing them."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [lines for name, lines in PROJECT["optional-dependencies"].items() if name != "dev"]
REQUIREMENTS = [
    requirement
    for lines in (PROJECT["dependencies"], *EXTRAS)
    for requirement in map(Requirement, lines)
    if requirement.name != "notetree"
]
# The first release that works, and what is wrong with those before it.
FIRST_GOOD = {
    "fastapi": ("0.157", "they build validators during a request, which test_startup.py forbids"),
    "prometheus-client": ("0.23.1", "0.22 lacks CONTENT_TYPE_PLAIN_0_0_4, and 0.23.0 is yanked"),
    "psycopg": ("3.2.1", "the binary extra of 3.2.0 cannot be installed"),
    "pyjwt": ("2.10.1", "mcp does not take them"),
    "rapidfuzz": ("3.14.1", "3.14.0 is yanked"),
}


def lower_bound(requirement):
    bounds = [Version(part.version) for part in requirement.specifier if part.operator == ">="]
    assert bounds, f"{requirement.name} has no lower bound"
    return max(bounds)


@pytest.mark.parametrize("requirement", REQUIREMENTS, ids=lambda requirement: requirement.name)
def test_a_dependency_has_a_lower_bound_and_allows_the_version_that_is_tested(requirement):
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = (line.split("==") for line in lines if not line.startswith("#"))
    pinned = {canonicalize_name(name): Version(version) for name, version in pins}
    assert lower_bound(requirement) <= pinned[requirement.name]
    assert pinned[requirement.name] in requirement.specifier


@pytest.mark.parametrize("name", FIRST_GOOD)
def test_no_lower_bound_admits_a_release_that_is_known_to_fail(name):
    first, reason = FIRST_GOOD[name]
    (requirement,) = (one for one in REQUIREMENTS if one.name == name)
    assert lower_bound(requirement) >= Version(first), reason
