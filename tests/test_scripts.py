"""The shell recipes, at toy size."""

import re
import subprocess

import pytest
from harness import BIN, ENV, ROOT, SAMPLE


def bleu_of(script, *arguments, folder, **variables):
    run = subprocess.run(
        [ROOT / "scripts" / script, *arguments], cwd=folder, env=ENV | variables, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr[-4000:]
    return float(re.fullmatch(r"BLEU = ([\d.]+) .*\n", run.stdout)[1])


@pytest.mark.skipif(BIN.resolve() != (ROOT / ".venv/bin").resolve(), reason="it would install a second environment")
def test_the_quick_start_goes_from_raw_text_to_a_score(tmp_path):
    bleu_of("quickstart.sh", folder=tmp_path, OUT="my run", PRETRAIN="4s", FINETUNE="5s")
    assert (tmp_path / "my run/translations.zh").read_text(encoding="utf-8").count("\n") == 300
    assert "dropped: decoders.en, encoders.zh" in (tmp_path / "my run/model/train.log").read_text(encoding="utf-8")


def test_the_multi30k_recipe_runs_on_files_in_its_layout(tmp_path):
    for name, split in (("train", "train"), ("val", "valid"), ("test_2016_flickr", "test")):
        for lang in ("en", "de"):  # copying stands in for translating
            (tmp_path / f"{name}.{lang}").symlink_to(SAMPLE / f"{split}.en")
    bleu_of("translation/multi30k.sh", ".", "out", folder=tmp_path, UPDATES="5")
    assert (tmp_path / "out/translations.de").read_text(encoding="utf-8").count("\n") == 300
