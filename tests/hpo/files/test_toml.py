from pathlib import Path

import pytest

from hpo.errors import InputError
from hpo.files.toml import read_table

UNREADABLE = {
    "nested lists": ("a = " + "[" * 5000 + "]" * 5000, "not valid TOML"),
    "a dotted key": ("a" + ".a" * 3000 + " = 1", "not valid TOML"),
    "a decimal": ("a = " + "9" * 5000, "not valid TOML"),
    "format 0": ("format = 0\na = 1", "write it as format = 1"),
    "a later format": ("format = 2\na = 1", "upgrade hpo"),
}


@pytest.mark.parametrize(("text", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_file_past_a_limit_is_one_sentence(hpo, tmp_path, text, cause):
    (tmp_path / "study.toml").write_text(text)
    (line,) = hpo("launch", "study.toml", status=2).err.splitlines()
    assert "study.toml" in line and cause in line


def test_a_file_with_no_end_is_not_read_to_it():
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_table(Path("/dev/zero"), 1)
