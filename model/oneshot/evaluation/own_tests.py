"""The tests that a user sets: their own job, and their own pairs."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

from oneshot.data.images.files import Reason
from oneshot.data.images.labels.listing import skipped_lines, some
from oneshot.data.images.labels.pair_file import read_pairs
from oneshot.errors import InputError
from oneshot.evaluation import job
from oneshot.evaluation.evaluator import Verification
from oneshot.evaluation.pairs import score_pairs
from oneshot.evaluation.suites import SHOWN_CLASSES, SHOWN_MISTAKES, Evaluation, stated
from oneshot.evaluation.unseen import met_by_name, seen_by
from oneshot.inference.classifier import Classifier
from oneshot.inference.examples import Reader
from oneshot.inference.gallery_file import GalleryFile, is_gallery
from oneshot.inference.model import Model


def on_job(
    model: Model,
    support: Path,
    images: Path,
    labels: str | None,
    false_accepts: float | None,
    data: Path | None,
) -> Evaluation:
    found, reader = Evaluation(), Reader(labels or "auto")
    queries, seen = reader.support(images), seen_by(model, data, found.notes)
    classifier = Classifier.of(model, support, reader)
    threshold = classifier.threshold(false_accepts is None, false_accepts)
    digests = GalleryFile(support).digests() if is_gallery(support) else set()
    outcomes = job.outcomes(classifier, queries, threshold, seen, digests, reader.skipped)
    left_out = sum(each.reason in (Reason.MET, Reason.IN_SUPPORT) for each in reader.skipped)
    found.notes += reader.notes()
    known, strangers = ([each for each in outcomes if each.known == side] for side in (True, False))
    if not known:
        raise InputError(
            f"No image of {images} is left whose label is in {support}: give new images, labelled "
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
    if strangers:
        flag = "--reject" if false_accepts is None else f"--false-accepts {false_accepts:g}"
        accepted = job.balanced((each.label, float(each.accepted)) for each in known)
        found.add("known_accepted", accepted, f"the same images, with {flag}")
        names = Counter(each.label for each in strangers)
        rejected = job.balanced((each.label, float(not each.accepted)) for each in strangers)
        task = f"{len(strangers):,} images of {len(names):,} other classes, with {flag}"
        found.add("unknown_rejected", rejected, task)
        found.notes.append(f"Strangers, as the support lacks their labels: {some(sorted(names))}")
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


def on_pairs(model: Model, path: Path, images: Path | None, data: Path | None) -> Evaluation:
    listed = read_pairs(path, images)
    found, skipped = Evaluation(notes=list(listed.warnings)), list(listed.skipped)
    score, pairs = score_pairs(model, listed, seen_by(model, data, found.notes), skipped)
    same, count = int(pairs[1].sum()), len(pairs[1])
    left_out = len(listed.pairs) + len(listed.skipped) - count
    found.notes += skipped_lines(skipped)
    if left_out:
        found.notes.append(f"Left out: {left_out:,} pairs with such images.")
    task = f"your {same:,} same and {count - same:,} different pairs; the two kinds weigh the same"
    found.add("verification", Verification.of(score, *pairs), task, pairs=count, left_out=left_out)
    found.verdict = (
        f"It tells same from different {stated(score)} of the time, where guessing gets 50%."
    )
    found.pairs = lambda: pairs
    return found
