import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_in_the_tree_goes_into_the_wheel():
    """An editable install finds a package that the list leaves out, and a wheel does not."""
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"][
        "setuptools"
    ]
    found = {
        ".".join([name, *file.parent.relative_to(ROOT / folder).parts])
        for name, folder in setup["package-dir"].items()
        for file in (ROOT / folder).rglob("*.py")
    }
    assert found == set(setup["packages"])
    assert {package.partition(".")[0] for package in found} == {"hpo", "oneshot"}
