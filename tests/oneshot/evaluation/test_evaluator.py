import zipfile
from dataclasses import replace

import pytest
import torch

from oneshot.data.data_module import load_data
from oneshot.evaluation import evaluator as evaluation
from oneshot.evaluation import held_out
from oneshot.evaluation.baselines import neighbour_on_lake
from oneshot.inference.formats import load_model
from oneshot.metrics.calibration import calibrate
from oneshot.metrics.scoring import embedded
from oneshot.metrics.validation import validation_error


def test_nearest_neighbour_gives_the_papers_figure(data):
    assert neighbour_on_lake(data).accuracy == 0.2175


@pytest.mark.parametrize(("weight", "share"), [(0.0, 1), (torch.nan, 0)])
def test_a_constant_network_scores_chance_and_a_nan_one_nothing(
    omniglot_model, data, weight, share
):
    model = load_model(omniglot_model)
    model = replace(model, config=model.config.replace({"scoring.poses": False}))
    model.scorer.network.layers["fc"].linear.weight.data.fill_(weight)
    validation = load_data(model.config, data).validation.with_drawers(slice(4))
    evaluator = evaluation.Evaluator(
        model.scorer, held_out.alphabets(model.config, data).with_drawers(slice(4))
    )
    assert evaluation.lake_400(model, data).accuracy == pytest.approx(0.05 * share)
    assert evaluator.one_shot().accuracy == pytest.approx(0.05 * share)
    assert evaluator.verification(model.calibration).accuracy == pytest.approx(0.5 * share)
    for tasks in (0, 320):
        options = model.config.replace({"validation.drawers": 4, "validation.tasks": tasks})
        error = validation_error(model.scorer, validation, options)
        assert error == pytest.approx(1 - 0.05 * share)
    assert calibrate(model.scorer, list(embedded(model.scorer, validation))).scale == 0


def test_evaluate_scores_every_test_and_classify_agrees_on_lakes_tasks(
    hpo, omniglot_model, data, tmp_path
):
    scores = hpo("evaluate", omniglot_model, "--data", data, "--json").json
    for test, least in {"lake_400": 0.8, "wide": 0.7, "verification": 0.85, "mnist": 0.6}.items():
        low, high = scores[test]["ci95"]
        assert least < low < scores[test]["accuracy"] < high
    assert scores["verification"]["calibration_error"] < 0.05
    assert scores["five_shot"]["accuracy"] > scores["wide"]["ci95"][1]
    assert all(each["task"] for each in scores.values())

    runs = data / "omniglot" / "all_runs"
    if not runs.exists():
        zipfile.ZipFile(runs.with_suffix(".zip")).extractall(runs := tmp_path / "runs")
    right = 0
    for labels in runs.rglob("class_labels.txt"):
        run, words = labels.parent, labels.read_text().split()
        answers = hpo(
            "classify", omniglot_model, "--support", run / "training", run / "test", "--json"
        ).json
        truth = {run.parent / q: a[-11:-4] for q, a in zip(words[::2], words[1::2], strict=True)}
        right += sum(truth[tmp_path / each["image"]] == each["label"] for each in answers)
    assert right / 400 == scores["lake_400"]["accuracy"]
