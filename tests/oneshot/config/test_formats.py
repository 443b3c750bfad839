import pytest

from oneshot.config.formats import config_text, read_config
from oneshot.config.schema import Config
from oneshot.errors import InputError


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_a_written_config_is_complete_and_reads_back_exactly(recipe, tmp_path):
    config = Config.of({"recipe": recipe, "fc.l2": 1 / 3e7})
    text = config_text(config, ["a comment"], {"study": 'a "name"\nwith a break'})
    (tmp_path / "config.toml").write_text(text)
    assert read_config(tmp_path / "config.toml") == config
    assert all(f"\n{key.split('.')[-1]} = " in text for key in config.flat())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"conv1.filter": 3}, "did you mean conv1.filters"),
        ({"epochs": 3}, "did you mean training.epochs"),
        ({"fc.momentum": 1.5}, "fc.momentum is 1.5"),
        ({"fc.width": "wide"}, "fc.width is 'wide'"),
        ({"fc.l2": float("nan")}, "fc.l2 is nan"),
        ({"fc": 3}, "fc is a table"),
        ({"recipe": "slow"}, "use one of fast, paper"),
    ],
)
def test_a_bad_value_is_named(values, message):
    with pytest.raises(InputError, match=message):
        Config.of(values)
