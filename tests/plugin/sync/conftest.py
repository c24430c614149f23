import pytest

from clones import Clones


@pytest.fixture
def clones(here, notetree):
    return Clones(here, notetree)
