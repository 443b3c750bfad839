"""Objectives as Optuna's users write them. Each runs under Optuna, and under hpo with one worker
and with two, and what came of it is printed as JSON.

A style gives its objective, any keywords of `optimize`, and what to read from the study afterwards.
"""

import argparse
import dataclasses
import functools
import json
import multiprocessing
import os
import pickle
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import optuna
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score

import hpo

X, Y = load_breast_cancer(return_X_y=True)
X = (X - X.mean(0)) / X.std(0)
TRIALS, STYLES = 4, {}


def style(make):
    STYLES[make.__name__] = make
    return make


@style
def scikit_learn_with_a_conditional_space():
    from sklearn.linear_model import LogisticRegression
    from sklearn.tree import DecisionTreeClassifier

    def objective(trial):
        if trial.suggest_categorical("model", ["linear", "tree"]) == "tree":
            model = DecisionTreeClassifier(
                max_depth=trial.suggest_int("depth", 1, 9), random_state=0
            )
        else:
            model = LogisticRegression(C=trial.suggest_float("C", 1e-3, 10, log=True))
        return 1 - cross_val_score(model, X, Y, cv=3).mean()

    return objective


@style
def scikit_learn_with_classes_for_choices_and_a_setting_of_the_thread():
    import sklearn
    from sklearn.preprocessing import MinMaxScaler, RobustScaler

    sklearn.set_config(transform_output="pandas")

    def objective(trial):
        scaler = trial.suggest_categorical("scaler", [MinMaxScaler, RobustScaler])
        return scaler().fit_transform(X).iloc[0, trial.suggest_int("column", 0, 9)]

    return objective, {}, lambda study: study.best_params["scaler"]().fit_transform(X).shape


@style
def lightgbm_with_its_pruning_callback():
    import lightgbm
    from optuna_integration import LightGBMPruningCallback

    def objective(trial):
        options = {"objective": "binary", "verbosity": -1, "num_threads": 2, "deterministic": True}
        options["learning_rate"] = trial.suggest_float("rate", 1e-3, 0.5, log=True)
        pruning = LightGBMPruningCallback(trial, "binary_logloss")
        train, held = lightgbm.Dataset(X[:400], Y[:400]), lightgbm.Dataset(X[400:], Y[400:])
        booster = lightgbm.train(options, train, 10, [held], callbacks=[pruning])
        return round(booster.best_score["valid_0"]["binary_logloss"], 6)

    return objective


@style
def xgboost_whose_callback_is_cloned():
    from optuna_integration import XGBoostPruningCallback
    from sklearn.base import clone
    from xgboost import XGBClassifier

    def objective(trial):
        pruning = XGBoostPruningCallback(trial, "validation_0-logloss")
        rate = trial.suggest_float("rate", 1e-3, 0.5, log=True)
        model = clone(XGBClassifier(n_estimators=8, learning_rate=rate, callbacks=[pruning]))
        model.fit(X[:400], Y[:400], eval_set=[(X[400:], Y[400:])], verbose=False)
        return round(model.evals_result()["validation_0"]["logloss"][-1], 5)

    return objective


@style
def plain_pytorch_with_layers_as_tuples():
    import torch

    inputs, labels = torch.tensor(X).float(), torch.tensor(Y)

    def objective(trial):
        torch.manual_seed(0)
        sizes = (30, *trial.suggest_categorical("hidden", [(8,), (16, 4)]), 2)
        net = torch.nn.Sequential(*map(torch.nn.Linear, sizes, sizes[1:]))
        optimiser = torch.optim.SGD(net.parameters(), trial.suggest_float("rate", 1e-3, 0.1))
        for epoch in range(5):
            optimiser.zero_grad()
            (loss := torch.nn.functional.cross_entropy(net(inputs), labels)).backward()
            optimiser.step()
            trial.report(loss.item(), epoch)
            if trial.should_prune():
                raise optuna.TrialPruned()
        return round(loss.item(), 4)

    return objective, {}, lambda study: repr(study.best_params["hidden"])


@style
def lightning_with_its_pruning_callback():
    import lightning
    import torch
    from optuna_integration import PyTorchLightningPruningCallback

    batches = [(torch.tensor(X).float(), torch.tensor(Y))]

    class Net(lightning.LightningModule):
        def __init__(self, rate):
            super().__init__()
            self.rate, self.layer = rate, torch.nn.Linear(30, 2)

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])

        def validation_step(self, batch):
            self.log("loss", self.training_step(batch))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.rate)

    def objective(trial):
        torch.manual_seed(0)
        pruning = PyTorchLightningPruningCallback(trial, monitor="loss")
        quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
        trainer = lightning.Trainer(
            max_epochs=2,
            accelerator="cpu",
            callbacks=[pruning],
            enable_model_summary=False,
            **quiet,
        )
        loader = torch.utils.data.DataLoader(batches, batch_size=None)
        trainer.fit(Net(trial.suggest_float("rate", 1e-3, 0.1)), loader, loader)
        pruning.check_pruned()
        return round(trainer.callback_metrics["loss"].item(), 4)

    return objective


@style
def a_class_with_call():
    class Objective:
        def __init__(self, centre):
            self.centre, self.lock = centre, threading.Lock()

        def __call__(self, trial):
            with self.lock:
                return (trial.suggest_float("x", -5, 5) - self.centre) ** 2

    return Objective(2)


@style
def a_closure_over_a_file_that_is_open():
    np.savez("data.npz", **{f"fold{n}": np.arange(50_000) * n for n in range(30)})
    folds = np.load("data.npz")
    return lambda trial: sum(folds[key].mean() for key in folds) * trial.suggest_int("n", 1, 9)


def scaled(trial, scale):
    return scale * trial.suggest_float("x", 0, 1, step=0.1)


@style
def a_partial():
    return functools.partial(scaled, scale=7)


@dataclasses.dataclass
class Config:
    epochs: int = 1


@style
def a_method_and_settings_that_the_script_changed():
    class Experiment:
        def run(self, trial):
            parser = argparse.ArgumentParser()
            parser.add_argument("--bonus", type=int)
            bonus = parser.parse_known_args()[0].bonus + int(os.environ["EXTRA"])
            return Config.epochs + bonus + trial.suggest_float("x", 0, 1)

    Config.epochs, os.environ["EXTRA"] = 30, "200"
    return Experiment().run


def fold_score(trial, fold):
    trial.set_user_attr(f"fold {fold}", fold)
    return trial.params["x"] * fold


@style
def a_process_pool_that_is_sent_the_trial():
    def objective(trial):
        trial.suggest_float("x", 0, 1)
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
            return sum(pool.map(fold_score, [trial] * 3, range(3)))

    return objective


@style
def a_thread_pool_that_reports():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda step: trial.report(x * step, step), range(12)))
        return x

    return objective, {}, lambda study: sorted(study.best_trial.intermediate_values.items())


@style
def artifacts_of_a_pickled_class():
    from optuna import artifacts

    Path("store").mkdir(exist_ok=True)
    store = artifacts.FileSystemArtifactStore("store")

    def objective(trial):
        file = Path(f"model-{trial.number}")
        file.write_bytes(pickle.dumps(Config(epochs := trial.suggest_int("epochs", 1, 99))))
        artifacts.upload_artifact(artifact_store=store, file_path=str(file), study_or_trial=trial)
        return epochs

    def read(study):
        (meta,) = artifacts.get_all_artifact_meta(study.best_trial, storage=study._storage)
        return pickle.loads(Path("store", meta.artifact_id).read_bytes()).epochs

    return objective, {}, read


@style
def the_terminator():
    from optuna import terminator

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        terminator.report_cross_validation_scores(trial, [x, x + 1])
        return x

    def read(study):
        error = terminator.CrossValidationErrorEvaluator().evaluate(study.trials, study.direction)
        return round(error, 9)

    return objective, {"callbacks": [terminator.TerminatorCallback()]}, read


@style
def mlflow_tracking():
    import mlflow
    from optuna_integration import MLflowCallback

    tracker = MLflowCallback(f"sqlite:///{Path.cwd()}/mlflow.db", metric_name="loss")

    @tracker.track_in_mlflow()
    def objective(trial):
        mlflow.log_param("extra", 1)
        return trial.suggest_float("x", 0, 1)

    def read(study):
        run = mlflow.get_run(study.best_trial.system_attrs["mlflow_run_id"]).data
        return run.params["extra"], run.metrics["loss"]

    return objective, {"callbacks": [tracker]}, read


@style
def a_callback_that_keeps_the_best_model():
    def objective(trial):
        trial.set_user_attr("model", Config(epochs := trial.suggest_int("epochs", 1, 99)))
        return epochs

    def keep(study, trial):
        if study.best_trial.number == trial.number:
            study.set_user_attr("model", trial.user_attrs["model"])

    return objective, {"callbacks": [keep]}, lambda study: study.user_attrs["model"].epochs


@style
def wilcoxon_pruning_over_shuffled_instances():
    def objective(trial):
        x, scores = trial.suggest_float("x", 0, 1), []
        for instance in np.random.default_rng(trial.number).permutation(12):
            scores.append(x + instance)
            trial.report(scores[-1], instance)
            if trial.should_prune():
                break
        return x + 5.5

    options = {"pruner": optuna.pruners.WilcoxonPruner(p_threshold=0.1)}
    return objective, options, lambda study: len(study.best_trial.intermediate_values)


@style
def exceptions_that_are_caught_and_an_infinite_penalty():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if trial.number == 1:
            raise ValueError("out of memory")
        return float("inf") if trial.number == 2 else x

    return objective, {"catch": (ValueError,)}, lambda study: len(study.trials)


@style
def a_constraint():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("late", trial.number - 1)
        return x - trial.number

    return objective, {}, lambda study: study.best_trial.number


@style
def a_look_at_earlier_trials_and_a_file_of_results():
    results = Path("results").open("w")  # noqa: SIM115

    def objective(trial):
        n = trial.suggest_int("n", 0, 1)
        print(trial.number, file=results)
        done = trial.study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        return next((each.value for each in done if each.params == trial.params), n / 2)

    def read(_):
        results.close()
        return sorted(Path("results").read_text().split())

    return objective, {}, read


def run(make, workers):
    made = make()
    objective, options, read = made if isinstance(made, tuple) else (made, {}, lambda _: None)
    sampler, deadline = optuna.samplers.RandomSampler(1), time.monotonic() + 60

    def noted(trial):
        trial.set_user_attr("process", os.getpid())
        Path(f"began-{make.__name__}-{workers}-{trial.number}").touch()
        while workers == 2 and not Path(f"began-{make.__name__}-2-1").exists():
            assert time.monotonic() < deadline, "no second worker came"
            time.sleep(0.01)
        return objective(trial)

    if workers:
        study = hpo.optimize(
            noted, n_trials=TRIALS, sampler=sampler, workers=workers, **options
        ).study
    else:
        study = optuna.create_study(sampler=sampler, pruner=options.pop("pruner", None))
        study.optimize(noted, n_trials=TRIALS, **options)
    return {
        "trials": [(t.state.name, t.value, repr(t.params)) for t in study.trials],
        "processes": len({trial.user_attrs["process"] for trial in study.trials}),
        "read": read(study),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    found = {name: [run(make, workers) for workers in range(3)] for name, make in STYLES.items()}
    Path(sys.argv[1]).write_text(json.dumps(found))
