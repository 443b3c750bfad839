import pytest

from oneshot.data.images.manifest import list_manifest
from oneshot.errors import InputError
from tests.drawings import write_classes

CLEAN = "path,label,group,split\na/0.png,café,g,train\nb/0.png,007,g,val\n"


def read(tmp_path, contents):
    write_classes(tmp_path, "ab", 1)
    (tmp_path / "list.csv").write_bytes(
        contents.encode() if isinstance(contents, str) else contents
    )
    return [(e.name, e.label, e.part) for e in list_manifest(tmp_path / "list.csv").entries]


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
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_clean_result(tmp_path, contents):
    expected = [("a/0.png", "g/café", "train"), ("b/0.png", "g/007", "validation")]
    assert read(tmp_path, contents) == expected


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("label", "kind"), "columns path and label"),
        (CLEAN.replace("b/0", "b/9"), "Line 3 .* names b/9.png"),
        (CLEAN.replace("007", ""), "Line 3 .* no label"),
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
