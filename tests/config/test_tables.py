import pytest

from reindrive.config.errors import UserError
from reindrive.config.tables import read_table


@pytest.fixture
def read(tmp_path):
    def rows(text, rigour):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return [(row.text("a"), row.text("b")) for row in read_table(tmp_path / "t.csv", ("a", "b"), ["scene"], rigour)]

    return rows


@pytest.mark.parametrize("rigour", ["loose", "whole", "strict"])
@pytest.mark.parametrize(
    "text",
    [
        'b,a\n"x, y",1\n',
        "\ufeff\r\nB; A ;\r\nx, y;1;\r\n;;\r\n",
        "a\tb\r1\tx, y",
        'Mine, all, mine\n"a";"b"\n# a comment\n1;x, y\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text, rigour):
    assert read(text, rigour) == [("1", "x, y")]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("a,b,scene\n1,2", "1"),
        ("a,b\n#1,2", "#1"),
        ("a,b,score\n1,2,3", "1"),
        ("a,b,note,note\n1,2,3,4", "1"),
        ('a,b\n"1" ,2', "1"),
    ],
)
def test_only_a_loose_table_may_be_untidy(read, text, first):
    assert read(text, "loose") == [(first, "2")]
    with pytest.raises(UserError, match=r"t\.csv"):
        read(text, "whole")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("a,c\n1,2", "t.csv:1: the header lacks b"),
        ("a,b,a\n1,2,3", "t.csv:1: there are two columns named 'a'"),
        ("a,b\n1,2,3", "t.csv:2: this row has 3 values"),
        ("a,b\n\n1", "t.csv:3: this row has 1 values"),
        ("a,b\n1,", "t.csv:2: b is empty"),
    ],
)
def test_even_a_loose_table_names_a_mistake(read, text, words):
    with pytest.raises(UserError, match=words):
        read(text, "loose")
