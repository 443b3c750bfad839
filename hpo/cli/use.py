"""Using a model: `hpo classify`, `hpo compare` and `hpo onnx`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hpo.cli import options
from hpo.cli.output import next_step, print_json, print_table


def classify(
    model: options.Model,
    images: Annotated[list[str], Argument(help="The queries: images, or folders of them.")],
    support: Annotated[Path, Option(help="A folder of LABEL.png or LABEL/*.png.")],
    top: Annotated[int, Option(min=1, help="Candidates to give for each query.")] = 3,
    reject: Annotated[
        bool, Option("--reject", help='Answer "unknown" where no class is close enough.')
    ] = False,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Name each image's class, from one or a few examples of each."""
    from oneshot.data.images.support import query_files, support_files

    queries, classes = query_files(images), support_files(support)

    from oneshot.inference.prediction import load

    answers = load(model, device).classify(queries, classes, top, reject)
    pairs = list(zip(queries, answers, strict=True))
    if as_json:
        print_json([{"image": image, **asdict(answer)} for image, answer in pairs])
        return
    rows = []
    for image, answer in pairs:
        known = answer.label is not None
        others = ", ".join(f"{c.label} {c.probability:.1%}" for c in answer.candidates[known:])
        verdict = (answer.label, f"{answer.probability:.1%}") if known else ("(unknown)", "")
        rows.append((image, *verdict, others))
    print_table(("Image", "Label", "Probability", "Other candidates"), rows)
    next_step(f"hpo onnx {shlex.quote(str(model))} -o model.onnx")


def compare(
    model: options.Model,
    a: Annotated[Path, Argument(help="An image.")],
    b: Annotated[Path, Argument(help="Another.")],
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Say whether two images show the same class."""
    from oneshot.inference.prediction import load

    comparison = load(model, device).compare(a, b)
    if as_json:
        print_json(asdict(comparison))
        return
    verdict = "same" if comparison.same else "different"
    print(f"{verdict}: the probability that they show one class is {comparison.probability:.1%}")
    next_step(f"hpo classify {shlex.quote(str(model))} --support FOLDER IMAGE")


def onnx(
    model: options.Model,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")],
) -> None:
    """Export a model for onnxruntime."""
    from oneshot.inference.formats import load_model
    from oneshot.inference.onnx_export import export_onnx
    from oneshot.nn.devices import HOST, find_device

    export_onnx(load_model(model, find_device(HOST)), output)
    print(f"Wrote {output}.")
    next_step("run it in onnxruntime, as docs/python.md shows")
