import pytest

from linkwell_core.errors import InputError
from linkwell_core.graph.vocabulary import UNKNOWN, Names
from linkwell_core.io.pairs import read_pairs

LEFT, RIGHT = Names("entity", ["a", "007", "é, f"]), Names("entity", ["x", "NA", "z"])


def read(tmp_path, text, name="pairs.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return read_pairs(tmp_path / name, LEFT, RIGHT)


@pytest.mark.parametrize(
    "text",
    [
        "a,x\n007,NA\n",
        "a\tx\r\n\r\n007\tNA",
        "\ufeffLeft;Right\r\na;x\r\n;\r\n007;NA\r\n",
        "right,left\nx,a\nNA,007\n",
        "Known pairs\n\nnote,Source,Target\nsure,a,x\n,007,NA\n",
        "dbpedia,wikidata\na,x\n007,NA\n",
        '"a","x"\n 007 , NA ,\na,x\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert sorted(read(tmp_path, text).ids.tolist()) == [[0, 0], [1, 1]]


def test_an_unknown_name_is_kept_and_named(tmp_path):
    pairs = read(tmp_path, 'a,x\n"é, f",y\n')
    assert pairs.ids.tolist() == [[0, 0], [2, UNKNOWN]]
    assert "1 pair with an unknown name; 'y' is not in the right graph" in pairs.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no pairs"),
        ("left,right\n", "no pairs"),
        ("a,x\na,z\n", "line 2 gives the left entity 'a' a second partner"),
        ("a,x\n007,x\n", "line 2 gives the right entity 'x' a second partner"),
        ("x,a\nNA,007\n", "swap the two graphs"),
        ("a,x\n007\n", "line 2 has no right entity"),
        ("a,same as,x\n", "line 1 has 3 columns"),
        ("a,q\n007,w\n", "no pair .* names an entity of each graph"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
