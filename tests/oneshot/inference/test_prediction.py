import numpy as np
import pytest
import torch

import oneshot
from oneshot.inference.classifier import Classifier
from oneshot.inference.examples import Enrolled
from oneshot.metrics.heads import EXTRAS
from tests.drawings import alphabet


@pytest.fixture(scope="module")
def model(omniglot_model):
    return oneshot.load(omniglot_model)


@pytest.fixture(scope="module")
def characters(data):
    return alphabet(data, "Atlantean")


def accuracy(answers, labels):
    return np.mean([answer.label == label for answer, label in zip(answers, labels, strict=True)])


def test_an_answer_does_not_depend_on_the_other_queries(model, characters):
    gallery = model.gallery({label: each[0] for label, each in characters.items()})
    queries = [picture for each in characters.values() for picture in each[1:3]]
    answers = gallery.classify(queries, top=26)
    assert gallery.classify(queries[::-1], top=26) == answers[::-1]
    assert [gallery.classify(query, top=26)[0] for query in queries[:20]] == answers[:20]
    assert sum(each.probability for each in answers[0].candidates) == pytest.approx(1)


def test_paths_pictures_and_arrays_embed_alike(model, characters, tmp_path):
    picture = characters["character01"][0]
    picture.save(tmp_path / "a.png")
    array = np.asarray(picture)
    rows = model.embed([picture, tmp_path / "a.png", str(tmp_path / "a.png"), array, array / 255])
    assert (rows == rows[0]).all()
    with pytest.raises(oneshot.InputError, match="not an image"):
        model.embed(np.zeros((1, 105, 105)))


def test_compare_is_symmetric_and_tells_same_from_different(model, characters):
    rows = list(characters.values())
    same = [model.compare(row[0], row[1]) for row in rows]
    assert same == [model.compare(row[1], row[0]) for row in rows]
    different = [model.compare(row[0], rows[i - 1][1]) for i, row in enumerate(rows)]
    assert np.mean([c.same for c in same]) > 0.8 > 0.2 > np.mean([c.same for c in different])


def test_more_examples_of_each_class_give_more_right_answers(model, characters):
    queries = [picture for each in characters.values() for picture in each[10:]]
    one, five = (
        model.classify(queries, {label: each[:shots] for label, each in characters.items()})
        for shots in (1, 5)
    )
    labels = np.repeat(list(characters), 10)
    assert accuracy(five, labels) > accuracy(one, labels) > 0.7


def test_reject_turns_away_unknown_classes_more_than_known_ones(model, characters):
    support = {label: each[0] for label, each in list(characters.items())[:13]}
    queries = [picture for each in characters.values() for picture in each[1:6]]
    unknown = [answer.label is None for answer in model.classify(queries, support, reject=True)]
    assert np.mean(unknown[65:]) > np.mean(unknown[:65]) + 0.25


def test_only_an_example_of_the_label_that_is_returned_can_pass_the_threshold(model, characters):
    """One example of `mixed` is the query itself, but its others make `near` the likelier class."""
    rows = model.embed([*characters["character01"][:2], characters["character09"][0]])
    query, near, far = torch.nn.functional.pad(torch.from_numpy(rows), (0, EXTRAS))
    examples = torch.stack([query.lerp(near, 0.05), query, *[far] * 99]).numpy()
    classifier = Classifier(model._model, Enrolled({"near": 1, "mixed": 100}, examples, [""] * 101))
    (scores,) = classifier.judge.match(query[None])[1]
    answers = [classifier.decide(query[None], [False], 1, t)[0] for t in (scores[0], scores.mean())]
    assert scores[0] < scores[1] and [each.label for each in answers] == ["near", None]
