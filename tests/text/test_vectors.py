import pytest

from mass.errors import UserError
from mass.text.vectors import read_vectors


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "vectors").write_text(text, "utf-8")
        return {word: list(found) for word, found in read_vectors(tmp_path / "vectors", {"at", "\xa0"}, 2).items()}

    return run


@pytest.mark.parametrize(
    "text",
    [
        "\xa0 3 4 \nat 1 2 \n",
        " at  1\t2\n\xa0\t3 4\nother x\n",
        "at name@domain.com 7 7\nat 1 2\n\xa0 3 4\nat 8 8\n",
    ],
    ids=["fastText", "typed", "GloVe"],
)
def test_each_form_gives_the_same_vectors(read, text):
    assert read(text) == {"at": [1, 2], "\xa0": [3, 4]}


@pytest.mark.parametrize("numbers", ["1", "1 2 3", "1,5 2", "1 1e39", ""])
def test_a_wrong_vector_is_named(read, numbers):
    with pytest.raises(UserError, match="vectors, line 2: expected a word and 2 numbers"):
        read(f"\nat {numbers}\n")
