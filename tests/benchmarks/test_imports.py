from importlib import import_module
from pathlib import Path

import pytest

NAMES = [path.stem for path in sorted((Path(__file__).parents[2] / "benchmarks").glob("[a-z]*.py"))]


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_finds_what_it_imports(name):
    try:
        assert import_module(f"benchmarks.{name}").__doc__
    except ModuleNotFoundError as error:
        assert not error.name.startswith(("spkver", "benchmarks"))
        pytest.skip(f"the peer {error.name} is not installed")
