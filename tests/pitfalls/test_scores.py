"""BLEU wherever a model is scored. Each model learns one line by heart, and its reference differs at the end."""

import json
import re

import pytest
from harness import PLUGIN, command, train

pytestmark = pytest.mark.pitfall

CHINESE = "他们今晚看电影", "他们今晚看比赛", 61.48  # 0 if split at spaces
PIECES = "a young paint@@ er mix@@ es the blues", "a young paint@@ er mix@@ es the greens", 75.98
MARKS = "one two ▁three four five", "one two ▁three four six", 66.87  # the mark is text here
PREPARE = "prepare parallel --langs a,b --train train --valid valid --out data --subwords"
PREPROCESS = f"preprocess {' '.join(PLUGIN)} -s a -t b --trainpref train --validpref valid --destdir data"


@pytest.mark.parametrize(
    ("prepare", "output", "reference", "score"),
    [
        (f"{PREPARE} char", *CHINESE),
        (f"{PREPARE} sentencepiece", *MARKS),
        (f"{PREPARE} space", *PIECES),
        (PREPROCESS, *PIECES),
    ],
    ids=["Chinese", "marks as text", "pieces in mass prepare", "pieces in fairseq-preprocess"],
)
def test_every_command_gives_the_bleu_of_plain_text(cli, write, prepare, output, reference, score):
    write({"train.a": "x y z\n" * 4, "train.b": f"{output}\n" * 4, "valid.a": "x y z\n", "valid.b": reference})
    (command if prepare == PREPROCESS else cli)(*prepare.split()).ok()
    flags = ["--mt_steps=a-b", "--eval-bleu", "--lr=1e-2", "--dropout=0", "--max-update=30"]
    run = train("data", ".", *flags, "--validate-interval=30", "--save-interval=30").ok()
    assert float(run.logs("valid")[-1]["valid_bleu"]) == score

    # Greedy, as in validation: a beam may fill with weak endings before the learned line is over.
    flags = ["-s=a", "-t=b", "--path=checkpoint_last.pt", "--gen-subset=valid", "--beam=1"]
    run = command("generate", "data", *PLUGIN, *flags).ok()
    assert re.search(rf"with beam=1: BLEU = {score} .*\|tok:", run.out)

    cli("convert checkpoint_last.pt --dicts data --to mass --out model").ok()
    for data in "data", "valid":
        assert round(json.loads(cli("evaluate model --beam=1 --json", data).ok().out)["bleu"]["score"], 2) == score
