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
    support: Annotated[Path | None, Option(help=f"To calibrate on. {options.SUPPORT}")] = None,
    false_accepts: options.FalseAccepts = None,
    threshold: options.Threshold = None,
    labels: options.Labels = None,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Say whether two images show the same class."""
    rate = read_rate(false_accepts)
    from oneshot.inference.classifier import Classifier
    from oneshot.inference.examples import Reader
    from oneshot.inference.verifier import Verifier

    verifier = Verifier(options.load(model, device))
    if support:
        classifier = Classifier.of(verifier.model, support, reader := Reader(labels or "auto"))
        reader.tell(say)
        verifier = Verifier(classifier.model, classifier.judge)
    comparison = verifier.compare(a, b, rate, threshold)
    if as_json:
        print_json(asdict(comparison))
        return
    verdict = {True: "same", False: "different", None: "undecided"}[comparison.same]
    verdict += f", at {false_accepts} false accepts" if rate else ""
    facts = []
    if comparison.probability is not None:
        facts.append(f"the probability that they show one class is {comparison.probability:.1%}")
    for name in ("score", "threshold"):
        if (value := getattr(comparison, name)) is not None:
            facts.append(f"the {name} is {value:.4g}")
    print(f"{verdict}: {'; '.join(facts)}")
    if comparison.same is None:
        say("To decide, it needs a support like these images: a few each of five classes or more.")
        next_step(f"hpo compare {shlex.join(map(str, (model, a, b)))} --support FOLDER")
    else:
        next_step(f"hpo classify {shlex.quote(str(model))} --support FOLDER IMAGE")


def onnx(
    model: options.Model,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")],
    support: Annotated[
        Path | None, Option(help=f"For a graph that returns labels. {options.SUPPORT}")
    ] = None,
    reject: options.Reject = False,
    false_accepts: options.FalseAccepts = None,
    threshold: options.Threshold = None,
    strangers: options.Strangers = None,
    labels: options.Labels = None,
) -> None:
    """Export a model for onnxruntime."""
    rate = read_rate(false_accepts)
    if (reject or rate or strangers or threshold is not None) and not support:
        raise InputError("A threshold is for a graph that returns labels: give --support too.")
    check_output(output, ONNX, [support])

    from oneshot.inference.classifier import Classifier, Rule
    from oneshot.inference.examples import Reader
    from oneshot.inference.onnx_export import export_classifier, export_onnx

    loaded = options.load(model, "cpu").with_int8(False)  # as the graph will be
    if support:
        classifier = Classifier.of(loaded, support, reader := Reader(labels or "auto"))
        least = classifier.threshold(Rule(reject, rate, threshold, strangers), reader)
        reader.tell(say)
        export_classifier(classifier, least, output)
    else:
        export_onnx(loaded, output)
    print(f"Wrote {output}.")
    next_step("run it in onnxruntime, as docs/models.md shows")
