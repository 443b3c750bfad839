import shutil

import pytest

from oneshot.errors import InputError
from oneshot.inference.formats import load_model


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("weights.safetensors", lambda b: b[:999], "damaged"),
        ("config.toml", lambda b: b.replace(b"width = 384", b"width = 64"), "not the network"),
        ("model.toml", lambda b: b.replace(b"format = 2", b"format = 3"), "upgrade hpo"),
        ("seen.safetensors", lambda b: b[:-9] + b"overwrite", "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(omniglot_model, tmp_path, file, damage, message):
    folder = shutil.copytree(omniglot_model, tmp_path / "model")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(InputError, match=message):
        load_model(folder)
