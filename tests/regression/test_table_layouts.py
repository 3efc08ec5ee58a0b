"""Tables as spreadsheets and pandas save them give `mass prepare` the records of the plain table."""

import pytest

from mass.cli import main

PLAIN = 'label,text\n"Food, drink","She said ""hi"""\nTravel,A train\n"Food, drink",Soup\n'


def prepare_table(directory, name, text):
    (path := directory / name).write_bytes(text.encode())
    output = directory / f"{name}-data"
    main(["prepare", "labelled", f"--train={path}", f"--valid={path}", "--subwords=space", f"--out={output}"])
    return {file.relative_to(output): file.read_bytes() for file in output.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", 'label\ttext\n"Food, drink"\t"She said ""hi"""\nTravel\tA train\nFood, drink\tSoup\n'),
        ("a.tsv", 'label\ttext\nFood, drink\tShe said "hi"\nTravel\tA train\nFood, drink\tSoup\n'),
        ("a.csv", f"sep=,\n{PLAIN}"),
        ("a.csv", f"Reviews of May,\n,\n{PLAIN}"),
        ("a.csv", f"{PLAIN},\nTotal,3\n"),
    ],
    ids=["quoted TSV", "bare quotes", "delimiter line", "title", "totals row"],
)
def test_a_layout_gives_the_data_directory_of_the_plain_table(tmp_path, name, text):
    assert prepare_table(tmp_path, name, text) == prepare_table(tmp_path, "plain.csv", PLAIN)


def test_a_stray_quote_does_not_merge_records(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        prepare_table(tmp_path, "a.csv", 'label,text\ngood,"Best\nbad,Broke\nbad,Only 5"\ngood,Fine\nbad,Dull\n')
    assert "line 2: a quoted field spans lines 2 to 4" in capsys.readouterr().err
