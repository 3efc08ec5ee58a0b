import difflib

import pytest
from harness import SAMPLE, command

from mass.text.mistakes import with_mistakes

ENGLISH = (SAMPLE / "train.en").read_text(encoding="utf-8").splitlines()[:500]


def corrupt(text, *flags):
    return command("mass", "corrupt", *flags, stdin=text).ok().out


def test_a_seed_gives_the_same_mistakes_line_for_line_however_the_file_was_saved():
    text = "\n".join([*ENGLISH[:50], "", "最后一行"])
    output = corrupt(text)
    assert output.split("\n")[50:] == ["", "最后一行", ""]
    assert corrupt("\ufeff" + text.replace("\n", "\r\n")) == output != corrupt(text, "--seed=2")
    assert corrupt(text.replace("\n", "\r")) == output
    assert corrupt(text, "--rate=0") == f"{text}\n"


@pytest.mark.parametrize("rate", [0.05, 0.2])
def test_about_the_rate_of_the_words_change(rate):
    changed = total = 0
    for number, line in enumerate(ENGLISH):
        clean, wrong = line.split(), with_mistakes(line, rate, str(number)).split()
        edits = difflib.SequenceMatcher(a=clean, b=wrong).get_opcodes()
        changed += sum(max(i2 - i1, j2 - j1) for kind, i1, i2, j1, j2 in edits if kind != "equal")
        total += len(clean)
    assert changed / total == pytest.approx(rate, rel=0.35)


def test_numbers_contractions_and_other_scripts_are_kept_and_no_space_is_doubled():
    for seed in range(200):
        wrong = with_mistakes("The café , I think , did n't sell 1,500 well-made 茶杯 to the town .", 1, str(seed))
        assert {"café", "n't", "1,500", "well-made", "茶杯", "."} <= set(wrong.split(" "))
        assert "" not in wrong.split(" ")


def test_a_rate_above_one_is_refused():
    assert "between 0 and 1" in command("mass", "corrupt", "--rate=15").error()
