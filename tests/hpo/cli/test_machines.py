"""What depends on the machine, the encoder or the installation, with stand-ins."""

import sys
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from benchmarks.service.fake_learner import fake_spec
from hpo.learners.base import Job, Resources, TrialError
from hpo.learners.siamese import default_study
from hpo.learners.siamese.learner import SiameseLearner
from hpo.learners.siamese.study_file import load_study
from hpo.runtime.launcher.opening import Request, open_for_launch
from hpo.runtime.launcher.pool import WorkerPool
from hpo.runtime.run_folder import RunFolder
from hpo.storage.database import connect
from oneshot.data.images.pictures import as_picture
from oneshot.errors import InputError
from oneshot.nn.backbone import Backbone
from tests.drawings import write_classes
from tests.studies import claim, new_study, train


@pytest.fixture
def images(tmp_path):
    return write_classes(tmp_path / "set", "abcdefghijkl", 2)


@pytest.mark.parametrize("study", ["encoders", "drawings"])
def test_sizes_are_whole_patches_and_a_licence_is_told(images, study):
    spec = load_study(study, {"space.encoder.name": (name := "vit_small_patch16_dinov3")}, images)
    sizes = {size for stage in spec.space.stages for size in stage.grid.get("encoder.size", ())}
    assert len(sizes) > 1 and not any(size % 16 for size in {*sizes, spec.baseline["encoder.size"]})
    assert Backbone(name, sorted(sizes)[1], None).widths[0] == 384
    [line] = default_study.licences(spec)
    assert "is dinov3" in line


def test_a_size_that_cannot_be_built_fails_only_its_trial(images, tmp_path, monkeypatch):
    monkeypatch.setattr("oneshot.training.features.weights_file", lambda _: None)
    spec = load_study("encoders", {"space.encoder.name": "vit_small_patch16_dinov3"}, images)
    job = Job(spec.baseline | {"encoder.size": 168}, 0, tmp_path / "none")
    with pytest.raises(TrialError, match="168 px"):
        SiameseLearner(spec, images=images).start(job)


def test_a_cpu_does_not_join_a_gpus_study_unasked(hpo, monkeypatch):
    monkeypatch.setattr(SiameseLearner, "fingerprint", lambda *_: "same")
    pool = WorkerPool(SiameseLearner(load_study("omniglot-gpu")), [Resources()], Path("hpo-runs"))
    open_for_launch(connect(None, pool.runs), "search", pool, Request({}))
    assert "give --device cpu" in hpo("worker", "--workers", 1, status=2).err
    assert 0 < SiameseLearner(load_study("omniglot")).core_hours() < 0.2


def test_heic_is_an_extra_that_its_error_names(tmp_path, monkeypatch):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert not [each for each in project["dependencies"] if "heif" in each]
    for name in ("a.heic", "a.avif"):
        Image.new("RGB", (64, 64)).save(tmp_path / name)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert as_picture(tmp_path / "a.avif").size == (64, 64)
    with pytest.raises(InputError, match=r"\.\[heic\]"):
        as_picture(tmp_path / "a.heic")


def test_checkpoints_are_bounded_in_bytes(tmp_path):
    study = new_study(f"sqlite:///{tmp_path}/a.db", 60, spec=fake_spec(checkpoint_gb=3.5e-6))
    for _ in range(14):
        train(study, claim(study))
    (folder := RunFolder(tmp_path, study)).checkpoints.mkdir(parents=True)
    for trial in (paused := study.state().paused):
        folder.checkpoint(trial).write_bytes(bytes(1000))
    folder.prune(study.state())
    assert len(paused) > 8 and 3 <= len(list(folder.checkpoints.iterdir())) <= 5
