import pytest

from oneshot.data.images.labels.pair_file import read_pairs
from oneshot.data.images.reading import list_images
from oneshot.errors import InputError
from tests.drawings import write_classes

CLEAN = "path,label,group,split\na/0.png,café,g,train\nb/0.png,007,g,val\n"


def read(tmp_path, contents, labels="auto"):
    write_classes(tmp_path, "ab", 1)
    (tmp_path / "list.csv").write_bytes(
        contents.encode() if isinstance(contents, str) else contents
    )
    return [(e.name, e.label, e.part) for e in list_images(tmp_path / "list.csv", labels).entries]


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("path,label,group,split", "Path,LABEL,Group , Split"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        "My images,,,\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("\n", ",note\n"),
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("label", "kind"),
        CLEAN.replace("path,label", "file_name,class"),
        CLEAN.replace(".png", ""),
        CLEAN.replace("\na/", "\nC:\\Users\\me\\a/"),
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_clean_result(tmp_path, contents):
    expected = [("a/0.png", "g/café", "train"), ("b/0.png", "g/007", "validation")]
    assert read(tmp_path, contents) == expected


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN.replace("label", "kind").replace("\n", ",x\n"), "--labels columns:IMAGE,LABEL"),
        (b"PK\3\4", "workbook"),
        (CLEAN.replace("val", "maybe"), "split 'maybe'"),
        (CLEAN.replace(",val", ","), "has no split"),
        (CLEAN.replace("café", "tea,milk"), "more cells than the header"),
        (CLEAN.replace("b/0", "a/0"), "again, differently"),
        (CLEAN.replace("café", '"café'), "check its quotes"),
    ],
)
def test_an_ambiguous_file_gets_a_message(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, contents)


def test_a_row_with_no_file_or_no_label_is_named_and_the_rest_is_read(tmp_path):
    write_classes(tmp_path, "c", 1)
    assert len(read(tmp_path, CLEAN + "b/9.png,x,g,val\nc/0.png,,g,val\n")) == 2
    missing, unlabelled = list_images(tmp_path / "list.csv").skipped
    assert missing.path == "b/9.png" and "line 4" in missing.why
    assert unlabelled.path == "c/0.png" and "no label: line 5" in unlabelled.why


def test_columns_may_have_no_names_or_be_named_by_an_option(tmp_path):
    expected = [("a/0.png", "x", ""), ("b/0.png", "y", "")]
    assert read(tmp_path, "a/0.png x\nb/0.png y\n") == expected
    assert (
        read(tmp_path, "age,Shot,Kind\n3,a/0.png,x\n4,b/0.png,y\n", "columns:shot,kind") == expected
    )


PAIRS = "a/0.png,a/1.png,same\na/0.png,b/0.png,different\n"


@pytest.mark.parametrize(
    "contents",
    [
        PAIRS,
        "first,second,same\n" + PAIRS.replace("same", "1").replace("different", "0"),
        "\ufeffimg1;img2;Match\r\n"
        + PAIRS.replace(",", ";").replace("same", "TRUE").replace("different", "FALSE"),
        "1 a/0.png a/1.png\n0 a/0.png b/0.png\n",
    ],
)
def test_a_list_of_pairs_as_people_write_it(tmp_path, contents):
    (write_classes(tmp_path, "ab", 2) / "pairs.csv").write_text(contents, encoding="utf-8")
    expected = [("a/0.png", "a/1.png", True), ("a/0.png", "b/0.png", False)]
    assert read_pairs(tmp_path / "pairs.csv").pairs == expected


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("a,b,same\n" + PAIRS.replace("different", "maybe"), "Line 3 .* 'maybe'"),
        ("a,b,forged\n" + PAIRS.replace("same", "0").replace("different", "1"), "name that one"),
        ("a/0.png,same\n", "two images"),
    ],
)
def test_a_list_of_pairs_that_could_mean_two_things_gets_a_message(tmp_path, contents, message):
    (write_classes(tmp_path, "ab", 2) / "pairs.csv").write_text(contents)
    with pytest.raises(InputError, match=message):
        read_pairs(tmp_path / "pairs.csv")
