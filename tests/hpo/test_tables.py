import tomllib
from pathlib import Path

import pytest

from hpo.errors import InputError
from hpo.tables import nest, read_table

UNREADABLE = {
    "nested lists": ("a = " + "[" * 5000 + "]" * 5000, "over 32 deep"),
    "nested tables": ("a = " + "{a = " * 5000 + "1" + "}" * 5000, "over 32 deep"),
    "a dotted key": ("a" + ".a" * 3000 + " = 1", "over 32 deep"),
    "a quoted key": ("a" + """ . "a\\"" . 'b' """ * 1500 + " = 1", "over 32 deep"),
    "a header": ("[a" + ".a" * 40 + "]", "over 32 deep"),
    "a decimal": ("a = " + "9" * 5000, "over 128 bits"),
    "a hexadecimal": ("a = [{b = 0x" + "f" * 5000 + "}]", "over 128 bits"),
    "more than a float holds": ("a = -" + "9" * 400, "over 128 bits"),
    "format 0": ("format = 0\na = 1", "write it as format = 1"),
    "a later format": ("format = 2\na = 1", "upgrade hpo"),
}


@pytest.mark.parametrize(("text", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_file_past_a_limit_is_one_sentence(hpo, tmp_path, text, cause):
    (tmp_path / "study.toml").write_text(text)
    (line,) = hpo("launch", "study.toml", status=2).err.splitlines()
    assert "study.toml" in line and cause in line


def test_a_file_within_the_limits_is_read_as_it_is(tmp_path):
    text = f"seed = {2**128 - 1}\nchoices = {[0.5] * 1000}\na{'.a' * 32} = 1\n# {'.' * 1000}"
    (tmp_path / "study.toml").write_text(text)
    assert read_table(tmp_path / "study.toml", 1) == tomllib.loads(text)


def test_a_file_with_no_end_is_not_read_to_it():
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_table(Path("/dev/zero"), 1)


@pytest.mark.parametrize("value", ["[" * 5000, "9" * 5000], ids=["deep", "large"])
def test_an_override_past_a_limit_is_one_sentence(hpo, value):
    assert "--set a " in hpo("launch", "demo", "--set", f"a={value}", status=2).err


def test_an_override_with_too_many_parts_is_refused():
    with pytest.raises(InputError, match="over 32 parts"):
        nest({"a" + ".a" * 5000: 1})
