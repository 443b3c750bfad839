import textwrap

import pytest


@pytest.fixture
def write(hpo, tmp_path):
    """Writes a file in the folder where `hpo` runs."""

    def save(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")

    return save


@pytest.fixture
def launch(hpo):
    def run(*arguments, status=0):
        return hpo(
            "launch", *arguments, *("--workers", 1) * ("--workers" not in arguments), status=status
        )

    return run
