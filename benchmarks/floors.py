"""What `benchmarks.commands` compares each command with: the same job in plain Optuna or timm.

python -m benchmarks.floors JOB [ARGUMENT ...]
"""

import sys
from pathlib import Path
from typing import Any

STORAGE = "sqlite:///hpo-runs/studies.db"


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
    files = [file for path in map(Path, paths) for file in path.rglob("*.jpg")] or list(
        map(Path, paths)
    )
    for start in range(0, len(files), 32):
        pictures = (
            PIL.Image.open(file).convert("RGB").resize((168, 168))
            for file in files[start : start + 32]
        )
        with torch.inference_mode():
            model(torch.stack(list(map(to_tensor, pictures))))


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
