"""BERT's vocabularies: `mass wordpiece` and `mass prepare --like`."""

import gzip
import io
import shutil
from pathlib import Path

import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from mass import workers
from mass.cli import main
from mass.prepare import encode
from mass.store.folder import DataFolder
from mass.text.bert import BertVocabulary
from mass.vocab import Vocab

WORDS = "the rain ##bow ##s fell cafe it s sep mask [ ] , . ' 3 5 下 雨 \u2028"
TOKENS = ["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split(" ")]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("vocab.txt").write_bytes("\n".join(TOKENS).encode())
    Path("text.a").write_text("The rainbows.\n \nCafé [SEP]\nrain\n", encoding="utf-8")
    Path("text.b").write_text("下雨\nrain\nzebra [MASK]\n\x07\n", encoding="utf-8")


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """The folder hub/NAME stands in for the model NAME."""

    def download(name, **_):
        if not (path := Path("hub", name)).exists():
            raise LocalEntryNotFoundError(name)
        return str(path)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)


def wordpiece(flags):
    main(["wordpiece", *([] if "--vocab" in flags else ["--vocab=vocab.txt"]), *flags.split()])


def test_inputs_may_be_repeated_and_have_another_encoding():
    Path("legacy").write_bytes("Café\n".encode("cp1252"))
    Path("marked").write_bytes("下雨\n".encode("utf-16"))
    wordpiece("--inputs legacy --outputs a --inputs marked --outputs b --encoding cp1252")
    assert [Path(name).read_text("utf-8") for name in "ab"] == ["cafe\n", "下 雨\n"]


def text(name):
    return Path(name).read_text(encoding="utf-8")


def test_lines_stay_aligned_and_special_tokens_stay_text(capsys):
    wordpiece("--inputs text.a text.b --outputs out/a -")
    out, err = capsys.readouterr()
    assert text("out/a") == "the rain ##bow ##s .\ncafe [ sep ]\n"
    assert out == "下 雨\n[UNK] [ mask ]\n"
    assert "dropped 2" in err
    for flags in "--inputs text.a --outputs out/a", "--dict out/a":
        with pytest.raises(SystemExit):
            wordpiece(flags)
        assert "replace it with --overwrite" in capsys.readouterr().err
    wordpiece("--inputs text.a text.b --outputs out/a out/b.gz --keep-empty --max-length 3 --overwrite")
    assert text("out/a") == "the rain\n\ncafe [\nrain\n"
    assert gzip.decompress(Path("out/b.gz").read_bytes()).count(b"\n") == 4


def test_workers_and_windows_files_change_nothing(monkeypatch, capsys):
    monkeypatch.setattr(encode, "_BLOCK_LINES", 1)
    monkeypatch.setattr(workers, "_usable_cores", lambda: 2)
    wordpiece("--inputs text.a --outputs out --workers 1")
    Path("vocab.txt").write_bytes("\r\n".join(TOKENS).encode("utf-8-sig"))
    windows = text("text.a").rstrip().replace("\n", "\r\n").encode("utf-8-sig")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(windows)))
    wordpiece("--workers 20")
    assert capsys.readouterr().out == text("out") != ""


def test_the_dictionary_and_a_data_folder_keep_berts_ids():
    wordpiece("--dict dict.txt")
    assert Vocab.load(Path("dict.txt")).tokens == tuple(TOKENS)
    for like, out in ("vocab.txt", "data"), ("dict.txt", "same"), ("data", "again"):
        main(f"prepare parallel --langs a,b --train text --valid text --like {like} --out {out}".split())
        folder = DataFolder(Path(out))
        assert folder.vocab("b").tokens == tuple(TOKENS)
        stored = [TOKENS[index] for index in folder.parallel("valid", "a", "b")[0][2]]
        assert stored == ["cafe", "[", "sep", "]", "[SEP]"]
        assert folder.tokenizer("a").encode("RAINBOW") == ["rain", "##bow"]


def test_decoding_removes_the_spaces_that_bert_added():
    tokenizer = BertVocabulary.find(Path("vocab.txt")).tokenizer()
    line = "it's the rainbow, [3.5] fell. 下雨"
    assert tokenizer.decode(tokenizer.encode(line)) == "it's the rainbow, [3.5] fell.下雨"


def test_casing_comes_from_the_models_settings_or_else_from_its_tokens():
    def pieces(source):
        return BertVocabulary.find(Path(source)).tokenizer().encode("The café")

    Path("cased.txt").write_bytes("\n".join([*TOKENS, "The", "café"]).encode())
    assert pieces("cased.txt") == ["The", "café"]
    Path("hub/maker/bert").mkdir(parents=True)
    shutil.copy("vocab.txt", "hub/maker/bert")
    assert pieces("maker/bert") == ["the", "cafe"]
    Path("hub/maker/bert/tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert pieces("maker/bert") == pieces("hub/maker/bert") == ["[UNK]", "[UNK]"]


@pytest.mark.parametrize(
    ("name", "size", "lowercase"), [("uncased_en", 30522, True), ("cased_en", 28996, False), ("zh", 21128, True)]
)
def test_googles_vocabularies(shared, name, size, lowercase):
    bert = BertVocabulary.find(shared / f"data/uer/models/google_{name}_vocab.txt")
    assert (len(bert.vocab), bert.vocab.eos, bert.lowercase) == (size, 102, lowercase)
    bert.save(Path())
    assert BertVocabulary.find(Path()) == bert


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--inputs text.a text.b --outputs x", "Give one for each"),
        ("--inputs text.a vocab.txt --outputs x y", "text.a has 4 lines but vocab.txt has 26"),
        ("--inputs text.a nowhere --outputs x y", "nowhere: No such file"),
        ("--inputs text.a --outputs ./text.a", "also an input"),
        ("--inputs text.a text.b --outputs x x", "another output"),
        ("--inputs - - --outputs x y", "standard input twice"),
        ("--dict vocab.txt", "also an input"),
        ("--dict x --vocab text.a", "text.a is not a BERT vocabulary"),
        ("--dict x --vocab bert/vocab.txt", "bert/vocab.txt does not exist."),
        ("--dict x --vocab maker/nothing", "download from Hugging Face failed"),
        ("--dict x --vocab odd", "sets strip_accents to False"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing_behind(flags, message, capsys):
    Path("odd").mkdir()
    shutil.copy("vocab.txt", "odd")
    Path("odd/tokenizer_config.json").write_text('{"strip_accents": false}')
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    with pytest.raises(SystemExit, match="1"):
        wordpiece(flags)
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_a_flag_about_text_says_so_when_none_is_read(capsys):
    main(["wordpiece", "--vocab=vocab.txt", "--dict=dict.txt", "--max-length=5"])
    assert "--max-length has no effect" in capsys.readouterr().err
