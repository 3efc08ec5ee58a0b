import gzip
import hashlib
from pathlib import Path

import pytest

from mass.cli import main
from mass.prepare.stories import read_story
from mass.store.folder import DataFolder
from mass.text.lines import read_lines
from mass.text.sentences import split_sentences

STORY = """(Gazette) -- The mill  reopened on Monday.

A photo of the mill

@highlight

Mill reopens

@highlight

Its flour sells in the U.S.

@highlight

"We are back!"
"""


def write_story(path, number, words=12):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    article = " ".join(f"word{number}x{place % 7}" for place in range(words))
    Path(path).write_text(f"{article}.\n\n@highlight\n\nStory {number} opens\n\n@highlight\n\nIt ends\n")


def prepare(flags):
    main(["prepare", "stories", *["--out=out"] * ("--out" not in flags), *flags.split()])


def lines(path):
    return list(read_lines(Path(path)))


@pytest.fixture(autouse=True)
def stories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(20):
        write_story(f"all/{'cnn' if number % 2 else 'mail'}/{number}.story", number)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.story", STORY.encode()),
        ("a.story", ("\ufeff" + STORY.rstrip().replace("\n", "\r\n")).encode()),
        ("a.story", STORY.replace("\n", "\r").encode()),
        ("a.story.gz", gzip.compress(STORY.encode())),
    ],
    ids=["plain", "windows", "cr", "gzip"],
)
def test_a_story_becomes_two_lines_whose_sentences_can_be_found(name, content):
    Path(name).write_bytes(content)
    article, summary = read_story(Path(name), 400)
    assert article == "(Gazette) -- The mill reopened on Monday. A photo of the mill."
    assert split_sentences(summary) == ["Mill reopens.", "Its flour sells in the U.S. .", '"We are back!"']
    assert read_story(Path(name), 4) == ("(Gazette) -- The mill", summary)


def test_articles_are_cut_at_400_tokens_in_every_form(capsys):
    write_story("all/long.story", 20, words=900)
    write_story("dev/long.story", 3, words=900)
    prepare("--train all --valid dev")
    folder = DataFolder(Path("out"))
    assert folder.manifest.langs == ["ar", "ti"]
    articles, summaries = folder.parallel("train", "ar", "ti")
    assert (len(articles), len(summaries), articles.sizes.max()) == (21, 21, 400)
    [raw] = lines("out/raw/valid.ar")
    ids = folder.vocab("ar").encode(folder.tokenizer("ar").encode(raw))
    assert 390 < len(ids) <= 400
    assert ids[:-1] == folder.parallel("valid", "ar", "ti")[0][0][: len(ids) - 1].tolist()
    assert "cut to --max-length" not in capsys.readouterr().err


def test_text_and_data_folder_set_the_same_stories_aside_and_mono_text_does_not_leak_them(capsys):
    Path("all/empty.story").write_text("@highlight\n\nNo article\n")
    Path("all/._0.story").write_bytes(b"\0\xff")
    prepare("--train all --text-only --out text")
    assert "Dropped 1 stories" in capsys.readouterr().err
    assert sorted(path.name for path in Path("text").iterdir()) == ["train.ar", "train.ti", "valid.ar", "valid.ti"]
    for article, summary in zip(lines("text/train.ar"), lines("text/train.ti"), strict=True):
        assert article.startswith(f"word{summary.split()[1]}x0 ")

    prepare("--train all --pairs-as-mono")
    assert lines("out/raw/valid.ti") == lines("text/valid.ti")
    folder = DataFolder(Path("out"))
    for split, count in ("train", 19), ("valid", 1):
        assert len(folder.monolingual(split, "ti")) == count
        assert folder.monolingual(split, "ti").ids.tolist() == folder.parallel(split, "ar", "ti")[1].ids.tolist()


def test_url_lists_choose_the_splits_and_their_order(capsys):
    Path("lists").mkdir()
    for name, numbers in ("train", [5, 1, 4, 9]), ("val", [2]), ("test", [3, 0]):
        Path(f"lists/all_{name}.txt").write_bytes(b"".join(b"http://news.example/%d\r\n" % n for n in numbers))
    for number in range(7):
        write_story(f"hashed/{hashlib.sha1(b'http://news.example/%d' % number).hexdigest()}.story", number)
    prepare("--train hashed --url-lists lists --limit 2 --text-only")
    found = [[line.split()[1] for line in lines(f"out/{split}.ti")] for split in ("train", "valid", "test")]
    assert found == [["5", "1"], ["2"], ["3", "0"]]
    assert "1 of the 4 stories" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        prepare("--train all --url-lists lists --out other")
    assert "None of the 4 addresses" in capsys.readouterr().err


def test_real_stories_keep_one_sentence_per_highlight(shared):
    paths = sorted((shared / "data/summarization/cnndm/stories").glob("*.story"))
    counts = [len(split_sentences(read_story(path, 400)[1])) for path in paths]
    assert len(paths) == 20
    assert counts == [path.read_text("utf-8").count("@highlight") for path in paths]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--train nowhere", "nowhere does not exist"),
        ("--train all/cnn/1.story", "too few"),
        ("--train all --test bare", "holds no .story files"),
        ("--train plain", "after a line `@highlight`"),
        ("--train latin", "x.story, line 1: byte 0xe9"),
        ("--train all --limit 1", "One story is too few"),
        ("--train all --valid all/cnn", "a story of both --train and --valid"),
        ("--train all --url-lists bare", "has no all_train.txt"),
        ("--train all --url-lists bare --valid plain", "chooses every split"),
        ("--train all --text-only --subwords char", "--subwords applies to a data folder"),
        ("--train all --text-only --out plain", "is not empty"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing_behind(flags, message, capsys):
    for name, content in ("bare/notes.txt", b""), ("plain/x.story", b"Text.\n"), ("latin/x.story", b"caf\xe9\n"):
        Path(name).parent.mkdir()
        Path(name).write_bytes(content)
    before = set(Path().rglob("*"))
    with pytest.raises(SystemExit, match="1"):
        prepare(flags)
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert set(Path().rglob("*")) == before
