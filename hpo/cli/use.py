"""`hpo compare` and `hpo onnx`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hpo.cli import options, use_options
from hpo.cli.output import next_step, print_json, say
from hpo.cli.start_up import importing
from hpo.errors import InputError


def compare(
    model: use_options.Model,
    a: Annotated[Path, Argument(help="An image.")],
    b: Annotated[Path, Argument(help="Another.")],
    false_accepts: use_options.FalseAccepts = None,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Say whether two images show the same class."""
    rate = use_options.parse_rate(false_accepts)

    with importing():
        from oneshot.inference.prediction import load

    comparison = load(model, device).compare(a, b, rate)
    if as_json:
        print_json(asdict(comparison))
        return
    verdict = ("same" if comparison.same else "different") + (
        f", at {false_accepts} false accepts" if rate else ""
    )
    print(f"{verdict}: the probability that they show one class is {comparison.probability:.1%}")
    next_step(f"hpo classify {shlex.quote(str(model))} --support FOLDER IMAGE")


def onnx(
    model: use_options.Model,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")],
    support: Annotated[
        Path | None, Option(help=f"For a graph that returns labels. {use_options.SUPPORT}")
    ] = None,
    reject: use_options.Reject = False,
    false_accepts: use_options.FalseAccepts = None,
    labels: use_options.Labels = None,
) -> None:
    """Export a model for onnxruntime."""
    rate = use_options.parse_rate(false_accepts)
    if (reject or rate) and not support:
        raise InputError("A threshold is for a graph that returns labels: give --support too.")

    from oneshot.inference.classifier import Classifier
    from oneshot.inference.examples import Reader
    from oneshot.inference.formats import load_model
    from oneshot.inference.onnx_export import export_classifier, export_onnx
    from oneshot.nn.devices import HOST, find_device

    loaded = load_model(model, find_device(HOST)).with_int8(False)  # as the graph will be
    if support:
        classifier = Classifier.of(loaded, support, reader := Reader(labels or "auto"))
        for note in reader.notes():
            say(note)
        export_classifier(classifier, classifier.threshold(reject, rate), output)
    else:
        export_onnx(loaded, output)
    print(f"Wrote {output}.")
    next_step("run it in onnxruntime, as docs/python.md shows")
