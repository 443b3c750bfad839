"""`hpo compare` and `hpo onnx`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hpo.cli import options
from hpo.cli.output import next_step, print_json, say
from hpo.errors import InputError
from hpo.files.outputs import ONNX, check_output
from hpo.study.units import read_rate


def compare(
    model: options.Model,
    a: Annotated[Path, Argument(help="An image.")],
    b: Annotated[Path, Argument(help="Another.")],
    false_accepts: options.FalseAccepts = None,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Say whether two images show the same class."""
    rate = read_rate(false_accepts)
    from oneshot.inference.prediction import Predictor

    comparison = Predictor(options.load(model, device)).compare(a, b, rate)
    if as_json:
        print_json(asdict(comparison))
        return
    verdict = "same" if comparison.same else "different"
    verdict += f", at {false_accepts} false accepts" if rate else ""
    print(f"{verdict}: the probability that they show one class is {comparison.probability:.1%}")
    next_step(f"hpo classify {shlex.quote(str(model))} --support FOLDER IMAGE")


def onnx(
    model: options.Model,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")],
    support: Annotated[
        Path | None, Option(help=f"For a graph that returns labels. {options.SUPPORT}")
    ] = None,
    reject: options.Reject = False,
    false_accepts: options.FalseAccepts = None,
    labels: options.Labels = None,
) -> None:
    """Export a model for onnxruntime."""
    rate = read_rate(false_accepts)
    if (reject or rate) and not support:
        raise InputError("A threshold is for a graph that returns labels: give --support too.")
    check_output(output, ONNX, [support])

    from oneshot.inference.classifier import Classifier
    from oneshot.inference.examples import Reader
    from oneshot.inference.onnx_export import export_classifier, export_onnx

    loaded = options.load(model, "cpu").with_int8(False)  # as the graph will be
    if support:
        classifier = Classifier.of(loaded, support, reader := Reader(labels or "auto"))
        reader.tell(say)
        export_classifier(classifier, classifier.threshold(reject, rate), output)
    else:
        export_onnx(loaded, output)
    print(f"Wrote {output}.")
    next_step("run it in onnxruntime, as docs/models.md shows")
