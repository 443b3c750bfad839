"""A split in which every part has the same classes, each on other days."""

import io
from collections import defaultdict
from contextlib import suppress

import PIL.Image
from PIL.ExifTags import IFD, Base

from oneshot.config.schema import Data
from oneshot.data.images.labels.listing import Entry, Listing, part_named
from oneshot.data.images.pictures import formats_for
from oneshot.data.images.reading import contents
from oneshot.data.images.splitting import NAMES, Split, shuffled, split_classes
from oneshot.errors import InputError


def split_listing(listing: Listing, options: Data) -> Split:
    if not options.same_classes:
        return split_classes(listing.entries, options)
    given = {e.name: e.part or part_named(e.name.rpartition("/")[2]) for e in listing.entries}
    by_parts = len(set(given.values()) - {""}) > 1
    days = (
        {name: NAMES.index(part or "train") for name, part in given.items()}
        if by_parts
        else _dates(listing)
    )
    classes, parts = defaultdict[str, list[Entry]](list), {name: list[Entry]() for name in NAMES}
    for each in listing.entries:
        classes[each.label].append(each)
    for members in classes.values():
        *earlier, last = sorted({days[each.name] for each in members})
        latest = shuffled((e.name for e in members if days[e.name] == last), options.split_seed)
        # With only two days, the later one's images are shared out.
        shared = len(earlier) == 1 and not (by_parts and last == NAMES.index("validation"))
        tested = set(latest if earlier[1:] else latest[1::2] if shared else ())
        held = earlier[-1] if earlier[1:] else last if earlier else None
        for each in members:
            unseen = by_parts and not earlier and last  # it has nothing to train on
            part = "validation" if days[each.name] == held else "train"
            parts["test" if each.name in tested or unseen else part].append(each)
    if len({each.label for each in parts["validation"]}) < 2:
        raise InputError(
            "--same-classes needs two classes or more with pictures of two days: put them in "
            "train/CLASS/ and val/CLASS/, or give photographs that still have their dates."
        )
    return Split(parts, f"the same classes, by {'your parts' if by_parts else 'their dates'}")


def _dates(listing: Listing) -> dict[str, int]:
    """As YYYYMMDD. A picture with none counts as the earliest."""
    found = dict.fromkeys((each.name for each in listing.entries), 0)
    for each, file in contents(listing, listing.entries, []):
        with suppress(Exception):  # a damaged file is named when it is decoded
            tags = PIL.Image.open(
                io.BytesIO(file.contents), formats=formats_for(file.contents)
            ).getexif()
            taken = tags.get_ifd(IFD.Exif).get(Base.DateTimeOriginal) or tags[Base.DateTime]
            found[each.name] = int("".join(filter(str.isdigit, taken))[:8])
    return found
