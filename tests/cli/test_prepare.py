import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BIN, ENV, SAMPLE

from mass.cli import main
from mass.store.manifest import Manifest
from mass.vocab import Vocab

COMMAND = ["prepare", "parallel", "--langs", "zh,en", "--out", "数据"]
FILES = {
    "train.zh": "我们明天去北京。\n你今天好吗？\n猫在桌子上。\n",
    "train.en": "We go to Beijing tomorrow.\nHow are you today?\nThe cat is on the table.\n",
    "short.zh": "一\n二\n",
    "short.en": "one\n",
    "tokens.txt": "\ufeff<sep>\r\n\r\n<sep>\r\n[url] \r\n",
    "phrase.txt": "<sep>\nNew York\n",
    "special.txt": "<mask>\n",
    "blank.txt": "\n \n",
}


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_bytes(text.encode())


def test_flags_reach_the_folder_and_the_report_is_the_result(capsys):
    flags = "--train train --segment zh=jieba --subwords subword-nmt --add-tokens tokens.txt --vocab-size 120"
    main([*COMMAND, "--train", "train"])
    capsys.readouterr()
    main([*COMMAND, *flags.split(), "--overwrite"])
    settings = {"subwords": "subword-nmt", "model": "bpe.codes", "added_tokens": ["<sep>", "[url]"]}
    assert Manifest.find(Path("数据")).tokenizers == {"zh": {**settings, "segment": "jieba"}, "en": settings}
    vocab = Vocab.load(Path("数据/dict.en.txt"))
    assert "[url]" in vocab.tokens
    out, err = capsys.readouterr()
    assert out.splitlines()[1].split()[:2] == ["train.en-zh.zh", "2"]
    assert out.endswith(f"Vocabulary of zh+en: {len(vocab)} tokens\nWrote 数据\n")
    assert "Learning" in err


@pytest.mark.parametrize("scheme", ["sentencepiece", "wordpiece"])
def test_separate_runs_agree_in_any_locale_without_torch_or_fairseq(scheme):
    code = "import sys, mass.cli; mass.cli.main(); assert not {'torch', 'fairseq'} & set(sys.modules)"
    folders = []
    for seed in "12":
        env = {**os.environ, "PYTHONHASHSEED": seed, "PYTHONIOENCODING": "ascii"}
        argv = [sys.executable, "-c", code, *COMMAND, "--train", "train", "--subwords", scheme, "--overwrite"]
        assert subprocess.run(argv, env=env, capture_output=True, check=True).stdout.endswith("数据\n".encode())
        folders.append({path: path.read_bytes() for path in Path("数据").glob("*.*")})
    assert folders[0] == folders[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        pytest.param("--train short", "short.zh has 2 lines but short.en has 1", marks=pytest.mark.pitfall),
        ("--train short --limit 1", "short.zh has 2 lines but short.en has 1"),
        ("--train train --test short", "short.zh has 2 lines but short.en has 1"),
        ("--train train.zh", "train.zh.zh does not exist"),
        ("--train train --langs zh-CN,en", "never `-`"),
        ("--train train --langs en,en", "twice"),
        ("--train train --langs en", "two languages"),
        ("--mono zh=train.zh", "no training text for en"),
        ("--train train --mono fr=train.en", "not among --langs"),
        ("--train train --mono train.en", "expected a language"),
        ("--train train --mono en=nowhere", "nowhere: No such file"),
        ("--train train --mono en=.", "blank.txt holds no text"),
        ("--train train --mono en=blank.txt", "holds no text"),
        ("--train train --mono en=short.en", "too few to set some aside"),
        ("--train train --segment zh=other", "only segmenter is jieba"),
        ("--train train --segment ja=jieba", "not among --langs"),
        ("--train train --vocab-size 5", "too small"),
        ("--train train --limit 0", "above 0"),
        ("--train train --max-length 2", "Every training pair is longer"),
        ("--train train --add-tokens phrase.txt", "phrase.txt, line 2"),
        ("--train train --add-tokens special.txt", "built in"),
        ("--train train --like tokens.txt", "not a data folder"),
        ("--train train --like other --subwords char", "Leave out --subwords"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing_behind(flags, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main([*(COMMAND[:2] + COMMAND[4:] if "--langs" in flags else COMMAND), *flags.split()])
    out, err = capsys.readouterr()
    assert stop.value.code
    assert not out
    assert message in err.splitlines()[-1]
    assert {path.name for path in Path().iterdir()} == FILES.keys()


def test_a_path_that_the_locale_cannot_decode_is_printed_as_it_was_given(tmp_path):
    out = tmp_path / "Zoë's 数据"
    words = [BIN / "mass", "prepare", "lines", "--train", SAMPLE / "valid.en", "--subwords=space", "--out", out]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert bytes(out) in subprocess.run(words, env=ENV | ascii_only, capture_output=True, check=True).stdout


@pytest.mark.parametrize("flag", ["--truncate", "--pairs-as-mono"])
def test_a_flag_about_pairs_is_named_where_there_are_none(flag, capsys):
    main([*COMMAND, "--train=train", flag])
    assert "no effect" not in capsys.readouterr().err
    main([*COMMAND, "--mono=zh=train.zh", "--mono=en=train.en", flag, "--overwrite"])
    assert f"{flag} has no effect" in capsys.readouterr().err
