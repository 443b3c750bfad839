from datetime import timedelta

import numpy as np
import pytest

import hpo as api
from hpo.errors import InputError
from hpo.study.units import read_seconds
from tests.studies import LOCAL, stored


@pytest.mark.parametrize(
    "given", [5400, np.float32(5400), "5400", "1h30m", " 1h 30m", "1.5h", timedelta(minutes=90)]
)
def test_an_hour_and_a_half(given):
    assert read_seconds(given, "timeout") == 5400


@pytest.mark.parametrize(
    "given", ["1h30", "", "m", "5 min", "1,5h", -1, 0, "0s", np.nan, True, [1]]
)
def test_what_is_no_length_of_time_is_refused(given):
    with pytest.raises(InputError, match="timeout"):
        read_seconds(given, "timeout")


def test_a_limit_means_the_same_from_a_flag_a_setting_a_file_and_python(hpo, tmp_path):
    text = """command = ["sh", "-c", "echo 'hpo: {\\"value\\": 1}'"]\nspace.x.choices = [1, 2]\n"""
    (tmp_path / "plain.toml").write_text(text)
    (tmp_path / "file.toml").write_text(f'{text}search.trial_timeout = "1h30m"')
    flags = "--trials", 1, "--workers", 1
    hpo("launch", "file.toml", *flags)
    hpo("launch", "plain.toml", *flags, "--name", "flag", "--trial-timeout", "1h30m")
    hpo("launch", "plain.toml", *flags, "--name", "set", "--set", "search.trial_timeout=1h30m")
    options = {"trials": np.int64(1), "workers": 1, "devices": "cpu", "trial_timeout": "1h30m"}
    api.launch("plain.toml", name="launch", **options)
    api.optimize("plain.toml", name="optimize", **options)
    for name in ("file", "flag", "set", "launch", "optimize"):
        assert stored(LOCAL, name).state().trial_timeout == 5400
