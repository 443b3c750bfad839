"""A conditional space, written for stock Optuna alone. Either of these runs it:

python examples/sklearn_model.py
hpo launch examples/sklearn_model.py:objective --direction maximize --trials 30
"""

import optuna
from sklearn.datasets import load_wine
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

X, y = load_wine(return_X_y=True)


def objective(trial):
    if trial.suggest_categorical("model", ["svm", "tree"]) == "svm":
        kernel = trial.suggest_categorical("kernel", ["linear", "rbf", "poly"])
        model = SVC(C=trial.suggest_float("C", 1e-3, 1e2, log=True), kernel=kernel)
    else:
        leaf = trial.suggest_int("min_samples_leaf", 1, 20)
        split = trial.suggest_int("min_samples_split", 2 * leaf, 60)
        model = DecisionTreeClassifier(min_samples_leaf=leaf, min_samples_split=split)
    pipeline, scores = make_pipeline(StandardScaler(), model), []
    for fold, (train, test) in enumerate(StratifiedKFold(5).split(X, y)):
        scores.append(pipeline.fit(X[train], y[train]).score(X[test], y[test]))
        trial.report(sum(scores) / len(scores), fold)
        if trial.should_prune():
            raise optuna.TrialPruned()
    trial.set_user_attr("worst fold", min(scores))
    return sum(scores) / len(scores)


if __name__ == "__main__":
    study = optuna.create_study(direction="maximize")
    study.optimize(objective, n_trials=30)
    print(study.best_value)
