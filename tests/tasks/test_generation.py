"""fairseq-generate, fairseq-interactive and the hub interface with the plugin."""

import re
import shutil
from pathlib import Path

import pytest
from harness import PLUGIN, SAMPLE, command

import mass
from mass.evaluation.translation import bleu
from mass.models.model import MassModel
from mass.tasks._subwords import DirectorySubwords
from mass.text.codec import Codec
from mass.text.tokenizer import load_tokenizer
from mass.vocab import Vocab


def lines(lang):
    return (SAMPLE / f"test.{lang}").read_text(encoding="utf-8").split("\n")[:-1]


@pytest.fixture
def generate(full_data, translator):
    def run(*flags, name="generate", data=full_data, stdin=""):
        return command(name, data, *PLUGIN, "--path", translator, *flags, stdin=stdin)

    return run


@pytest.mark.pitfall
@pytest.mark.parametrize(("source", "target"), [("en", "zh"), ("zh", "en")])
def test_each_direction_gives_its_own_language_as_raw_text_and_is_scored_so(generate, source, target):
    run = generate("-s", source, "-t", target).ok()
    score = bleu([text for _, text in run.field("D")], [lines(target)]).score
    assert score > 35
    assert float(re.search(r"Generate test with beam=5: BLEU\D+([\d.]+)", run.out)[1]) == pytest.approx(score, abs=0.1)


@pytest.mark.pitfall
def test_interactive_reads_raw_text_and_does_not_depend_on_the_batch(generate):
    expected = generate().ok().field("D")[:20]
    for size in (1, 7):
        text = "\n".join(lines("en")[:20])
        found = generate("--buffer-size=20", f"--batch-size={size}", name="interactive", stdin=text).ok().field("D")
        assert [text for _, text in found] == [text for _, text in expected]
        assert [float(score) for score, _ in found] == pytest.approx([float(score) for score, _ in expected], abs=1e-4)


@pytest.mark.pitfall
def test_interactive_reads_text_as_people_save_it(generate, tmp_path):
    clean = lines("en")[:3]
    expected = generate(name="interactive", stdin="\n".join(clean)).ok().field("S")
    (tmp_path / "text").write_bytes("\r\n".join(clean).replace(" ", "\r", 1).encode("utf-8-sig"))
    assert generate("--input", tmp_path / "text", name="interactive").ok().field("S") == expected
    without_bom = clean[0].encode("utf-16-le")
    assert "Standard input contains NUL bytes" in generate(name="interactive", stdin=without_bom).error()


def test_interactive_warns_about_unknown_tokens(generate):
    run = generate("--max-len-b=3", name="interactive", stdin="a dog\nПривет мир").ok()
    assert re.findall(r"the input '(.*)' has unknown tokens", run.out) == ["Привет мир"]


def test_interactive_encodes_nfd_as_nfc():
    vocab = Vocab.of({"caf\u00e9": 1})
    subwords = DirectorySubwords(Codec(load_tokenizer(Path(), {"subwords": "space"}), vocab), None)
    assert subwords.encode("cafe\u0301") == "caf\u00e9"


@pytest.mark.pitfall
def test_interactive_cuts_a_long_line_and_answers_every_line(generate):
    text = "\n".join([*lines("en")[:3], "dog " * 200, "", *lines("en")[3:9]])
    run = generate("--compile", name="interactive", stdin=text).ok()
    assert re.findall(r"(--\S+) has no effect when generating", run.out) == ["--compile"]
    assert len(run.field("D")) == 11
    assert "line 4 has" in run.out


def test_padding_side_and_an_ensemble_of_copies_change_nothing(generate, translator):
    expected = [text for _, text in generate("--beam=2").ok().field("H")]
    other = generate("--beam=2", "--left-pad-source=False", f"--path={translator}:{translator}").ok()
    assert [text for _, text in other.field("H")] == expected


@pytest.mark.parametrize("left", ["True", "False"])
def test_scoring_a_reference_agrees_with_the_search_that_found_it(generate, left):
    searched, scored = generate().ok(), generate("--score-reference", f"--left-pad-target={left}").ok()
    same = [i for i, (a, b) in enumerate(zip(searched.field("H"), scored.field("H"), strict=True)) if a[1] == b[1]]
    assert len(same) > 10
    if left == "False":  # fairseq's scorer reads left-padded scores from the wrong end
        found, expected = ([float(run.field("H")[i][0]) for i in same] for run in (scored, searched))
        assert found == pytest.approx(expected, abs=1e-3)


def test_alignments_and_prefixes_work(generate):
    run = generate("--print-alignment", "--prefix-size=2", "--beam=2").ok()
    assert all(re.fullmatch(r"(\d+-\d+ ?)+", alignment) for (alignment,) in run.field("A"))
    assert len(run.field("A")) == 300
    assert all(
        found[1][:1] == reference[0][:1] for found, reference in zip(run.field("D"), run.field("T"), strict=True)
    )


def test_nbest_and_token_scores_equal_those_of_fairseqs_own_search(generate):
    flags = ["--nbest=3", "--lenpen=0.7", "--min-len=6", "--unkpen=1"]
    ours, theirs = generate(*flags).ok(), generate(*flags, "--print-alignment").ok()
    assert len(ours.field("H")) == 900
    assert [text for _, text in ours.field("H")] == [text for _, text in theirs.field("H")]
    found, expected = ([float(x) for (line,) in run.field("P") for x in line.split()] for run in (ours, theirs))
    assert found == pytest.approx(expected, abs=2e-4)  # printed with four decimals


def test_samples_follow_fairseqs_seed(generate):
    flags = ["--sampling", "--sampling-topk=5", "--beam=2", "--nbest=2"]
    first, again, other = (generate(*flags, f"--seed={seed}").ok().field("H") for seed in (1, 1, 2))
    assert len(first) == 600
    assert first == again != other


def test_references_are_optional(generate, full_data, tmp_path):
    folder = shutil.copytree(full_data, tmp_path / "data", ignore=shutil.ignore_patterns("test.*.zh.*"))
    run = generate("--beam=1", data=folder).ok()
    assert (len(run.field("D")), len(run.field("T"))) == (300, 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        pytest.param("-s en -t fr", "dict.fr.txt", marks=pytest.mark.pitfall),
        ("-s en", "Give both -s"),
        ("--path nope.pt", "the checkpoint nope.pt does not exist"),
        ("--gen-subset dev", "no en-zh text for the split 'dev'"),
        ("--max-target-positions 8 --score-reference", "exceeds the limits"),
    ],
)
def test_mistakes_are_named(generate, flags, message):
    assert message in generate(*flags.split()).error()


def test_from_pretrained_translates_in_the_direction_asked(generate, full_data, translator):
    mass.register()
    hub = MassModel.from_pretrained(
        str(translator.parent), translator.name, str(full_data), source_lang="zh", target_lang="en"
    )
    expected = generate("-s", "zh", "-t", "en", name="interactive", stdin=lines("zh")[0]).ok()
    assert hub.translate(expected.field("S")[0][0]) == expected.field("H")[0][1]
