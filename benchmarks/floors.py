"""What `benchmarks.commands` compares each command with: the same job in plain Optuna or timm.

python -m benchmarks.floors JOB [ARGUMENT ...]
"""

import sys
from pathlib import Path
from typing import Any

STORAGE = "sqlite:///hpo-runs/studies.db"
TRIALS, SAMPLED = 30, 20  # for a stored study, and for a sampler alone


def curve(trial: Any) -> float:
    """An objective that does no work."""
    end = sum((trial.suggest_float(f"x{n}", -5, 5) - n) ** 2 for n in range(4))
    for step in range(1, 17):
        trial.report(end + 10 / step, step)
        if trial.should_prune():
            import optuna

            raise optuna.TrialPruned
    return float(end + 10 / 16)


def pictures(path: str) -> list[Path]:
    return sorted(Path(path).rglob("*.jpg")) or [Path(path)]


def optimize(scale: str) -> None:
    import optuna

    optuna.create_study(storage="sqlite:///optimized.db").optimize(curve, TRIALS * int(scale))


def sampler(scale: str) -> None:
    import optuna

    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))
    study.optimize(curve, SAMPLED * int(scale))


def winner() -> None:
    print(study().best_params)


def study() -> Any:
    import optuna

    return optuna.load_study(study_name="train", storage=STORAGE)


def status() -> None:
    import optuna

    print((loaded := study()).best_trial, optuna.importance.get_param_importances(loaded))


def export() -> None:
    study().trials_dataframe().to_csv("plain.csv")


def report() -> None:
    from optuna.visualization import matplotlib as plots

    loaded = study()
    for name in ("optimization_history", "intermediate_values", "param_importances"):
        getattr(plots, f"plot_{name}")(loaded).figure.savefig(f"{name}.svg")


def copy() -> None:
    import optuna

    optuna.copy_study(
        from_study_name="train", from_storage=STORAGE, to_storage="sqlite:///plain.db"
    )


def delete() -> None:
    import optuna

    optuna.delete_study(study_name="train", storage="sqlite:///plain.db")


def page(ours: str = "") -> None:
    """From the program's start to the data of a study's first page."""
    import threading
    from urllib.request import urlopen

    from waitress.server import create_server

    if ours:
        from hpo.reporting.dashboard.server import dashboard_app
        from hpo.storage.database import connect

        app = dashboard_app(connect(None, Path("hpo-runs")), False, None)
    else:
        from optuna_dashboard import wsgi

        app = wsgi(STORAGE)
    server: Any = create_server(app, host="127.0.0.1", port=0)
    threading.Thread(target=server.run, daemon=True).start()
    for path in ("", "/param_importances"):
        urlopen(f"http://127.0.0.1:{server.effective_port}/api/studies/2{path}").read()


def embed(*paths: str) -> None:
    import PIL.Image
    import torch
    from torchvision.transforms.functional import to_tensor

    from benchmarks.photographs.plain import plain_model
    from oneshot.config.encoders import VIT

    model = plain_model(VIT, 168)
    files = [file for path in paths for file in pictures(path)]
    for start in range(0, len(files), 32):
        batch = (
            PIL.Image.open(file).convert("RGB").resize((168, 168))
            for file in files[start : start + 32]
        )
        with torch.inference_mode():
            model(torch.stack(list(map(to_tensor, batch))))


def onnx() -> None:
    import torch

    from benchmarks.photographs.plain import plain_model
    from oneshot.config.encoders import VIT

    torch.onnx.export(
        plain_model(VIT, 168),
        (torch.zeros(2, 3, 168, 168),),
        "plain.onnx",
        dynamic_shapes=({0: "n"},),
    )


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
