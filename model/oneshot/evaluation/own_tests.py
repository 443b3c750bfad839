"""The tests that a user sets: their own job, and their own pairs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from oneshot.data.images.days import split_listing
from oneshot.data.images.files import Reason
from oneshot.data.images.labels.listing import skipped_lines, some
from oneshot.data.images.labels.pair_file import read_pairs
from oneshot.data.images.pictures import Encoded
from oneshot.data.images.reading import contents, list_images
from oneshot.errors import InputError
from oneshot.evaluation import job
from oneshot.evaluation.evaluator import Verification
from oneshot.evaluation.pairs import score_pairs
from oneshot.evaluation.suites import (
    FITTED_HERE,
    PERCENTS,
    SHOWN_CLASSES,
    SHOWN_MISTAKES,
    Evaluation,
    stated,
)
from oneshot.evaluation.unseen import label_rule, met_by_name, seen_by
from oneshot.inference.classifier import Classifier, Rule
from oneshot.inference.examples import Labelled, Reader
from oneshot.inference.model import Model


def on_job(
    model: Model,
    support: Labelled,
    images: Labelled,
    labels: str | None,
    rule: Rule,
    data: Path | None,
) -> Evaluation:
    found, reader = Evaluation(), Reader(labels or "auto")
    queries, seen = reader.support(images), seen_by(model, data, found.notes)
    classifier = Classifier.of(model, support, reader)
    threshold = classifier.threshold(rule, reader)
    enrolled = job.enrolled_pictures(support, reader.labels, model.config)
    outcomes = job.outcomes(classifier, queries, seen, enrolled, reader.skipped)
    left_out = sum(each.reason in (Reason.MET, Reason.IN_SUPPORT) for each in reader.skipped)
    found.notes += reader.notes()
    known, strangers = ([each for each in outcomes if each.known == side] for side in (True, False))
    if not known:
        raise InputError(
            "No image is left whose label is in the support: give new images, labelled "
            f"as the support is ({some(classifier.labels)}). {' '.join(found.notes)}".strip()
        )
    ways, credits = len(classifier.labels), [(each.label, each.credit) for each in known]
    classes = {label: sum(each) / len(each) for label, each in job.by_label(credits).items()}
    confusions = job.commonest_confusions(known, SHOWN_CLASSES)
    task = f"{len(known):,} images of {len(classes):,} classes, against your {ways:,} labels"
    found.add(
        "top_1",
        job.balanced(credits),
        f"{task}; each class weighs the same",
        images=len(known),
        left_out=left_out,
        of_all_images=sum(credit for _, credit in credits) / len(credits),
        classes=classes,
        confusions=list(map(asdict, confusions)),
    )
    found.add("top_5", job.balanced((e.label, e.credit_in_top) for e in known), "the same images")
    _add_thresholds(found, classifier, rule, threshold, known, strangers)
    found.verdict = (
        f"Among your {ways:,} labels it is right {stated(found.scores['top_1'])} of the time, "
        f"where guessing gets {1 / ways:.1%}."
    )
    if met := met_by_name(model, classes):
        found.verdict += f" {len(met):,} of the classes trained or chose it, with other images."
        if new := [(label, credit) for label, credit in credits if label not in met]:
            found.verdict += f" On the rest it has {stated(job.balanced(new))}."
    found.sections = lambda: {
        "classes": sorted(classes.items(), key=lambda item: item[1]),
        "confusions": confusions,
        "missed": [each for each in known if each.credit < 1][: 4 * SHOWN_MISTAKES],
    }
    return found


def on_days(model: Model, images: Path, labels: str | None, data: Path | None) -> Evaluation:
    """For a model of `data.same_classes`: the set's test part, against its training part."""
    listing = list_images(images, label_rule(model, labels))
    parts, sides = split_listing(listing, model.config.data).parts, []
    for name in ("train", "test"):
        sides.append(classes := dict[str, list[Encoded]]())
        for each, file in contents(listing, parts[name], []):
            classes.setdefault(each.label, []).append(file)
    if not sides[1]:
        raise InputError(f"{images} has no day left to test: give new pictures, with --support.")
    return on_job(model, sides[0], sides[1], None, Rule(), data)


def _add_thresholds(
    found: Evaluation,
    classifier: Classifier,
    rule: Rule,
    threshold: float | None,
    known: Sequence[job.Outcome],
    strangers: Sequence[job.Outcome],
) -> None:
    """What the rule that was asked for, or else `--reject`, would do; and each usual rate."""
    names, flag = sorted({each.label for each in strangers}), "--reject"
    if rule.false_accepts is not None:
        flag = f"--false-accepts {rule.false_accepts:g}"
    elif rule.threshold is not None:
        flag = f"--threshold {rule.threshold:g}"
    elif strangers and threshold is None:
        with suppress(InputError):
            threshold = classifier.judge.rejecting()

    def add(ending: str, least: float, flag: str) -> None:
        right = job.balanced((each.label, each.credit * each.accepted(least)) for each in known)
        found.add(
            f"accepted_and_right{ending}", right, f"the same images, with {flag}", threshold=least
        )
        if strangers:
            rejected = job.balanced(
                (each.label, float(not each.accepted(least))) for each in strangers
            )
            task = f"{len(strangers):,} images of {len(names):,} other classes, with {flag}"
            found.add(f"unknown_rejected{ending}", rejected, task)

    if threshold is not None:
        accepted = job.balanced((each.label, float(each.accepted(threshold))) for each in known)
        found.add("known_accepted", accepted, f"the same images, with {flag}")
        add("", threshold, flag)
    for percent in PERCENTS:
        try:
            least = classifier.threshold(Rule(False, percent / 100, None, rule.strangers), Reader())
            add(f"_at_{percent}", least or 0.0, f"--false-accepts {percent}%")
        except InputError as error:
            found.notes.append(str(error))
    if strangers:
        found.notes.append(f"Strangers, as the support lacks their labels: {some(names)}")


def on_pairs(model: Model, path: Path, images: Path | None, data: Path | None) -> Evaluation:
    listed = read_pairs(path, images)
    found, skipped = Evaluation(notes=list(listed.warnings)), list(listed.skipped)
    score, pairs, calibrated = score_pairs(
        model, listed, seen_by(model, data, found.notes), skipped
    )
    same, count = int(pairs[1].sum()), len(pairs[1])
    left_out = len(listed.pairs) + len(listed.skipped) - count
    found.notes += skipped_lines(skipped)
    if left_out:
        found.notes.append(f"Left out: {left_out:,} pairs with such images.")
    task = f"your {same:,} same and {count - same:,} different pairs; the two kinds weigh the same"
    task += "" if calibrated else FITTED_HERE
    found.add("verification", Verification.of(score, *pairs), task, pairs=count, left_out=left_out)
    found.verdict = (
        f"It tells same from different {stated(score)} of the time, where guessing gets 50%."
    )
    found.pairs = lambda: pairs
    return found
