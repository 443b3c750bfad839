import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpo.learners.siamese.configs import TrialConfigs
from hpo.learners.siamese.study_file import built_in_studies, load_study
from hpo.study.overrides import parse_overrides
from oneshot.config.encoders import PRETRAINED_VALUES
from oneshot.config.schema import CONVOLUTIONS, LAYERS, Config
from oneshot.config.shapes import cost_per_epoch
from oneshot.errors import InputError

PUBLISHED = {
    **{f"{layer}.learning_rate": (1e-4, 0.1, 1) for layer in LAYERS},
    **{f"{layer}.momentum": (0, 1, 1) for layer in LAYERS},
    **{f"{layer}.l2": (0, 0.1, 1) for layer in LAYERS},
    **{f"{layer}.size": (3, 20, 1) for layer in CONVOLUTIONS},
    **{f"{layer}.filters": (16, 256, 16) for layer in CONVOLUTIONS},
    "fc.width": (128, 4096, 16),
}
OMNIGLOT = load_study("omniglot")
CONFIGS = TrialConfigs(OMNIGLOT)


@pytest.mark.parametrize("name", sorted(built_in_studies().keys() - {"encoders", "few-classes"}))
def test_every_built_in_study_of_its_network_searches_the_papers_27(name):
    assert len(PUBLISHED) == 27
    assert PUBLISHED.keys() <= load_study(name).space.dimensions.keys()


@pytest.mark.parametrize("name", ["paper", "omniglot-gpu"])
def test_the_gpu_studies_have_the_published_ranges_at_105_px(name):
    study = load_study(name)
    assert {k: (d.low, d.high, d.step) for k, d in study.space.dimensions.items()} == PUBLISHED
    assert TrialConfigs(study).default.image.size == 105
    assert name != "paper" or TrialConfigs(study).default == Config.of({"recipe": "paper"})


@given(st.sampled_from(list(OMNIGLOT.space.dimensions.values())), st.floats(0, 1))
def test_a_position_gives_a_value_of_the_range_that_keeps_its_place(dimension, position):
    value = dimension.value(position)
    assert dimension.nearest(value) == value
    assert dimension.value(dimension.position(value)) == pytest.approx(value, abs=1e-9)


def test_set_moves_fixes_and_ties():
    settings = [
        *("space.conv2.filters.low=32", "space.conv2.filters.high=64", "space.*.momentum=0.8"),
        *("space.conv4.filters.same_as=conv3.filters", "space.image.centre.choices=[true,false]"),
    ]
    study = load_study("demo", parse_overrides(settings))
    moved = study.space.dimensions["conv2.filters"]
    assert (moved.low, moved.high, moved.step) == (32, 64, 16)
    config = TrialConfigs(study).retraining(study.baseline | {"conv3.filters": 48}, 0)
    assert (config.head.momentum, config.conv4.filters) == (0.8, 48)
    assert len(study.space.dimensions) == 27 - 6 - 1 + 1


def test_every_retraining_costs_the_same_and_a_trial_may_charge_a_costlier_network_less():
    params = OMNIGLOT.baseline | {"conv3.filters": 256}
    full, trial = CONFIGS.retraining(params, 5), CONFIGS.trial(params, 5)
    assert cost_per_epoch(full) == pytest.approx(cost_per_epoch(CONFIGS.default), rel=0.05)
    usual = CONFIGS.default.batch.per_epoch
    assert full.batch.per_epoch < 0.7 * usual
    assert trial.batch.per_epoch == pytest.approx(
        usual * (full.batch.per_epoch / usual) ** 0.75, abs=1
    )
    equal = TrialConfigs(load_study("omniglot", {"search.cost_exponent": 1}))
    assert equal.trial(params, 5).replace({"training.epochs": full.training.epochs}) == full
    assert equal.retraining(params, 5) == full


def test_a_built_in_study_knows_its_default_and_the_centre_of_its_priors():
    assert OMNIGLOT.starts == [OMNIGLOT.baseline, OMNIGLOT.mode]
    encoders = load_study("encoders")
    for study in (encoders, load_study("drawings")):
        first, second = study.starts
        assert all(first.get(key, value) == value for key, value in PRETRAINED_VALUES.items())
        assert second.get("encoder.whiten", second["encoder.name"]) in (True, "none")
    assert encoders.search.trials == 2 + sum(stage.trials for stage in encoders.space.stages)


def test_without_priors_only_the_ranges_are_left():
    study = load_study("omniglot", {"search.priors": False})
    assert study.starts == [] and study.space.dimensions.keys() == OMNIGLOT.space.dimensions.keys()
    assert {each.spread for each in study.space.dimensions.values()} == {None}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("search.trails=3", "did you mean search.trials"),
        ("space.fc.widht.low=3", "did you mean fc.width"),
        ("space.fc.width.hi=3", "did you mean space.fc.width.high"),
        ("space.fc.width.low=512", "is reversed"),
        ("space.fc.width.low=128", "is empty"),
        ("space.fc.momentum.high=2", "fc.momentum is 2"),
        ("space.fc.l2.knee=0", "give it a knee"),
        ("space.training.epochs.choices=[1,2]", "same for every trial"),
        ("network.padding=false", "too small for its 3 px filters"),
        ("search.max_macs=10", "over search.max_macs = 10"),
        ("conv1.size=7", "not a value that the study searches"),
        ("search.epochs", "not KEY=VALUE"),
    ],
)
def test_a_bad_study_gets_one_sentence_and_leaves_nothing(hpo, tmp_path, settings, message):
    error = hpo("launch", "demo", "--set", settings, status=2).err
    assert message in error
    assert error.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", built_in_studies())
def test_a_built_in_study_saved_by_a_windows_editor_is_the_same_study(tmp_path, name):
    """A file has its format's recipes, so a change to a recipe needs a new format of study file."""
    text = built_in_studies()[name]
    (tmp_path / "mine.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_study(tmp_path / "mine.toml").flat() == load_study(name).flat()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("format = 1".encode("utf-16"), "not UTF-8"),
        (b"My study\nformat = 1", "not valid TOML.*line 1"),
        (b"", "no settings"),
        (b"format = 2", "upgrade hpo"),
        (b"format = '1'", "write it as format = 1"),
        (b"#" * 1_000_001, "limit of 1 MB"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, contents, message):
    (tmp_path / "mine.toml").write_bytes(contents)
    with pytest.raises(InputError, match=message):
        load_study(tmp_path / "mine.toml")


def test_changing_a_range_drops_the_files_prior_but_not_one_given_with_it():
    changes = {"space.conv2.filters.prior": 128, "space.conv*.filters.low": 64}
    dimensions = load_study("omniglot", changes).space.dimensions
    priors = [dimensions[key].prior for key in ("conv1.filters", "conv2.filters", "batch.classes")]
    assert priors == [None, 128, 24]


def test_the_same_command_gives_the_stored_study_after_the_built_in_one_has_changed(monkeypatch):
    stored = load_study("demo", {"fc.width": 96})
    edited = {"demo": built_in_studies()["demo"].replace("high = 128", "high = 112")}
    monkeypatch.setattr("hpo.learners.siamese.study_file.built_in_studies", lambda: edited)
    assert load_study("demo", {"fc.width": 96}, None, stored) == stored
    assert "fc.width" in stored.differences(load_study("demo", {}, None, stored))
