"""Sets as people lay them out, and pictures as their devices save them."""

import shutil
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest

from oneshot.data.images.pictures import as_picture
from oneshot.data.images.reading import list_images
from oneshot.errors import InputError

CELLS = [(label, index) for label in "abcd" for index in range(4)]


def photo(label, index=0):
    coarse = np.random.default_rng([ord(label), index]).integers(40, 215, (3, 4, 3), np.uint8)
    return PIL.Image.fromarray(coarse).resize((64, 48), PIL.Image.Resampling.BICUBIC)


def laid_out(root, pattern, others=()):
    names = {}
    for number, (label, index) in enumerate(CELLS):
        name = pattern.format(c=label, k=index, n=number, part=("train", "test")[index % 2])
        names[name] = label
    for name in (*names, *others):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        photo("a").save(root / name)
    return names


def read(path, rule="auto"):
    listing = list_images(path, rule)
    return {e.name: e.label for e in listing.entries}, [each.path for each in listing.skipped]


@pytest.mark.parametrize(
    ("pattern", "others"),
    [
        ("{c}/{k}.png", ["cover.png"]),
        ("set/set/{c}/{k}.png", []),
        ("train/{c}/{k}.png", ["test/0.png", "val/0.png"]),
        ("train/{c}/images/{k}.png", ["test/images/0.png"]),
        ("seg_{part}/{c}/{k}.png", []),
        ("{c}/{part}/{k}.png", []),
        ("{c}/{k}.png", ["unsorted/0.png"]),
    ],
)
def test_a_folder_that_is_no_class_never_becomes_one(tmp_path, pattern, others):
    names = laid_out(tmp_path, pattern, others)
    assert read(tmp_path) == (names, others)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_read_as_its_folder(tmp_path, kind):
    names = laid_out(tmp_path / "set", "{c}/{k}.png")
    assert (
        read(tmp_path / shutil.make_archive(tmp_path / "set", kind, tmp_path / "set"))[0] == names
    )


@pytest.mark.parametrize(
    ("pattern", "header", "row"),
    [
        ("train/{n}.jpg", "Image,Id", "{file},{c}"),
        ("{n}.png", "file_name,label", "{file},{c}"),
        ("images/x{n}.jpg", "id,breed", "{stem},{c}"),
    ],
)
def test_a_folder_that_holds_its_label_file(tmp_path, pattern, header, row):
    names = laid_out(tmp_path, pattern)
    rows = [
        row.format(file=(tmp_path / n).name, stem=(tmp_path / n).stem, c=c)
        for n, c in names.items()
    ]
    (tmp_path / "train.csv").write_text("\n".join([header, *rows]))
    assert read(tmp_path) == (names, [])


def test_labels_in_names_are_refused_with_the_option_that_reads_them(tmp_path):
    names = laid_out(tmp_path, "{c}_{k}.jpg")
    with pytest.raises(InputError, match="--labels names"):
        read(tmp_path)
    assert read(tmp_path, "names")[0] == read(tmp_path, "regex:^(.)")[0] == names


def test_one_name_under_two_parents_is_warned_of_and_an_option_joins_them(tmp_path):
    names = laid_out(tmp_path, "day{k}/{c}/0.png")
    assert "--labels last-folder" in list_images(tmp_path).warnings[0]
    assert read(tmp_path, "last-folder")[0] == names


def test_a_hidden_folder_is_named(tmp_path):
    names = laid_out(tmp_path, "{c}/{k}.png", [".e/0.png"])
    assert read(tmp_path) == (names, [".e"])


@pytest.mark.parametrize("suffix", ["ppm", "gif", "avif", "heic", "jp2", "tga", "webp"])
def test_each_format_gives_the_same_picture(tmp_path, suffix):
    names = laid_out(tmp_path, "{c}/{k}.png", [f"a/other.{suffix}"])
    assert len(read(tmp_path)[0]) == len(names) + 1
    found = np.asarray(as_picture(tmp_path / f"a/other.{suffix}"), float)
    assert np.abs(found - np.asarray(photo("a"))).mean() < 6


def test_a_mistyped_tag_does_not_keep_a_photograph_from_being_turned(tmp_path):
    tags = PIL.Image.Exif()
    tags.update({0x0112: 6, 0x010F: "72"})
    # The maker's name, given the number of a tag that should be a fraction.
    mistyped = tags.tobytes().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    assert mistyped != tags.tobytes()
    photo("a").rotate(90, expand=True).save(tmp_path / "a.jpg", exif=mistyped, quality=95)
    assert np.abs(np.asarray(as_picture(tmp_path / "a.jpg"), float) - photo("a")).mean() < 3


@pytest.mark.parametrize(("white", "odd"), [(1.0, 1.02), (1.0, np.nan), (4095, 4096)])
def test_one_odd_pixel_does_not_change_the_others(tmp_path, white, odd):
    grey = np.asarray(photo("a").convert("L"))
    values = (grey / 255 * white).astype(np.float32 if white == 1 else np.uint16)
    values[0, 0] = odd
    PIL.Image.fromarray(values).save(tmp_path / "a.tif")
    assert np.abs(np.asarray(as_picture(tmp_path / "a.tif"), float) - grey)[1:].max() <= 1


def test_faint_ink_on_a_transparent_page_stays_ink():
    pixels = np.zeros((20, 20, 4), np.uint8)
    pixels[5:9, :, 3] = 90
    grey = np.asarray(as_picture(PIL.Image.fromarray(pixels)).convert("L"))
    assert (grey[0, 0], grey[6, 6]) == (255, 255 - 90)


def test_a_huge_but_legal_picture_is_reduced_at_once_and_prints_nothing(tmp_path):
    PIL.Image.new("1", (10_900, 10_900)).save(tmp_path / "a.png")
    script = "from oneshot.data.images.pictures import as_picture; print(as_picture('a.png').width)"
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (int(ended.stdout), ended.stderr) == (3634, b"")
