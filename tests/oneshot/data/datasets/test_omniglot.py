import zipfile

import pytest
import torch

from oneshot.config.schema import Config
from oneshot.data.data_module import load_data
from oneshot.data.datasets import omniglot
from oneshot.data.datasets.archives import Archive, open_archive
from oneshot.errors import InputError
from oneshot.evaluation import held_out

FAST = Config.of({})


def test_the_parts_share_no_alphabet_and_in_the_papers_protocol_no_drawer(data):
    config = FAST.replace({"data.drawers": "paper"})
    dataset, test = load_data(config, data), held_out.alphabets(config, data)
    train = omniglot.train_part(config.image, data)
    names = [set(part.groups) for part in (train, dataset.validation, test)]
    assert [len(each) for each in names] == [30, 10, 10]
    assert len(set.union(*names)) == 50

    def drawers(pool):  # each character's 20 drawings are stored in their drawers' order
        return set((pool.members % 20 + 1).tolist())

    assert drawers(dataset.train) == set(range(9, 21))
    assert drawers(dataset.validation.train_set()) == {5, 6, 7, 8}
    assert drawers(test.with_drawers(held_out.drawers(config)).train_set()) == {1, 2, 3, 4}


@pytest.mark.parametrize(("alphabets", "characters"), [("small1", 136), ("small2", 156)])
def test_lakes_minimal_sets_have_five_alphabets(data, alphabets, characters):
    train = load_data(FAST.replace({"data.alphabets": alphabets}), data).train
    assert (len(train.group.unique()), len(train.count)) == (5, characters)


def test_unzipped_data_is_the_same_data_and_is_decoded_once(data, tmp_path, monkeypatch):
    expected = omniglot.validation_part(FAST.image, data)
    with open_archive(next((data / "omniglot").glob("images_evaluation*"))) as archive:
        for match in archive.matches(r"([^/]+/character\d+/\w+\.png)"):
            file = tmp_path / "omniglot" / "images_evaluation" / match[1]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.read(match.string))
    assert omniglot.validation_part(FAST.image, tmp_path).digest == expected.digest
    monkeypatch.delattr(Archive, "drawings")
    assert torch.equal(omniglot.validation_part(FAST.image, tmp_path).images, expected.images)


@pytest.mark.parametrize(
    ("kept", "message"), [(30, "cut short"), (None, "damaged.*it has 1 drawings")]
)
def test_a_truncated_or_incomplete_archive_is_named(tmp_path, kept, message):
    path = tmp_path / "omniglot" / "images_background.zip"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("Latin/character01/0001_01.png", "")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"images_background.zip is {message}"):
        load_data(FAST, tmp_path)
