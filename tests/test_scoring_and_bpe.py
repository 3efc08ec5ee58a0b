"""`--scoring rouge` and `--bpe wordpiece`, through fairseq's commands."""

import re

import pytest
from harness import PLUGIN, SAMPLE, command, train

from mass.cli import main
from mass.evaluation.rouge import rouge

LETTERS = "abcdefghijklmnopqrstuvwxyz"
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,?'", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
LINES = (SAMPLE / "valid.en").read_text(encoding="utf-8").split("\n")[:8]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Data in BERT's pieces that does not name its tokenizer, as if from fairseq-preprocess, and a model."""
    folder = tmp_path_factory.mktemp("bert")
    (folder / "vocab.txt").write_text("\n".join(TOKENS))
    for lang in "ab":
        (folder / f"text.{lang}").write_text("\n".join(LINES))
    text = [f"--{split}={folder / 'text'}" for split in ("train", "valid", "test")]
    main(["prepare", "parallel", "--langs=a,b", *text, f"--like={folder / 'vocab.txt'}", f"--out={folder / 'data'}"])
    (folder / "data/mass.json").unlink()
    train(folder / "data", folder, "--mt_steps=a-b", "--max-update=10").ok()
    return folder


def generate(folder, *flags, name="generate", stdin=""):
    model = [*PLUGIN, "-s", "a", "-t", "b", "--path", folder / "checkpoint_last.pt", "--max-len-b=20"]
    return command(name, folder / "data", *model, *flags, stdin=stdin).ok()


def test_rouge_scores_words_whether_or_not_the_pieces_were_joined(folder):
    # With the reference's first tokens forced, even this model has words to get right.
    flags = "--scoring=rouge", "--rouge-stem", "--prefix-size=12"
    pieces, joined = generate(folder, *flags), generate(folder, *flags, "--bpe=wordpiece")
    assert all("##" in text for _, text in pieces.field("D"))
    assert [text for [text] in joined.field("T")] == [line.lower() for line in LINES]
    expected = rouge([text for _, text in joined.field("D")], [LINES], stem=True)
    assert expected.scores["rouge1"] > 10
    for run in pieces, joined:
        assert re.search(r"with beam=5: (.*)", run.out)[1] == str(expected)


def test_interactive_makes_the_pieces(folder):
    flags = "--bpe=wordpiece", f"--wordpiece-vocab={folder / 'vocab.txt'}"
    run = generate(folder, *flags, name="interactive", stdin="A Cat.\n")
    assert run.field("S") == [["a c ##a ##t ."]]
    assert "##" not in run.field("D")[0][1]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "score"),
    [
        ("rain ##bow", "rainbow", 100),
        ("the ##th of #.## tons", "the th of tons", 100),  # Gigaword's digits are not pieces
        ("rain <<unk>>", "rain <unk>", 50),
        ("rain <[UNK]>", "rain [UNK]", 50),
    ],
)
def test_what_the_scorer_takes_for_a_word(reference, hypothesis, score):
    from mass.scoring import RougeConfig, RougeScorer

    scorer = RougeScorer(RougeConfig())
    scorer.add_string(reference, hypothesis)
    assert scorer.score() == score
