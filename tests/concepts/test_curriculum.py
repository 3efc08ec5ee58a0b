"""The curriculum through `mass train`, `mass show` and fairseq-train."""

import json
import re
import shutil
import subprocess

import pytest
import torch
from harness import BIN, ENV, ROOT, SAMPLE, TOY, command, quick_env, weights

GRAPH = "the\ta\nthe\tin\nthe\tteacher\nteacher\tis\nis\twas\n"
FIRST_STAGES = [{"the"}, {"the", "a", "in", "teacher"}, {"the", "a", "in", "teacher", "is"}]
MLM = ["--task=mlm", "--arch=mass_ccm_toy", "--batch-size=4", "--precision=fp32", "--concept-curriculum"]
FAIRSEQ = ["--user-dir=mass", "--optimizer=adam", "--lr=1e-3", "--log-format=json", "--log-interval=1"]


def with_concepts(source, folder):
    shutil.copytree(source, folder / "data")
    (folder / "graph").write_text(GRAPH)
    command("mass", "concepts", folder / "data", "--graph", folder / "graph", "--basic=1").ok()
    return folder / "data"


@pytest.fixture(scope="module")
def docs(corpora, tmp_path_factory):
    return with_concepts(corpora / "docs", tmp_path_factory.mktemp("docs"))


def shown(data, *flags):
    """The title and the lines of each example."""
    out = command("mass", "show", data, "--concept-curriculum", *flags).ok().out
    return [(block.split(", example")[0], block) for block in out.split("\n\n")]


def words(tokens):
    return set("".join(tokens).replace("▁", " ").lower().split())


def stages(run):
    return [int(float(log["stage"])) for log in run.logs("train_inner")]


def test_each_stage_hides_its_own_concepts(docs):
    hidden = {}
    for title, text in shown(docs, "--count=15", "--mask-share=0.5", "--full-sentences", "--tokens-per-sample=400"):
        hidden.setdefault(title, set()).update(words(re.findall("→(.*?)⟧", text)))
    assert list(hidden) == [f"mlm, stage {stage}" for stage in range(5)]
    for stage, concepts in enumerate(FIRST_STAGES, start=1):
        assert concepts - {"teacher"} <= hidden[f"mlm, stage {stage}"] <= concepts
    assert len(hidden["mlm, stage 4"]) > 50


def test_t5_and_mass_hide_concepts_too(docs, data, tmp_path):
    parallel = with_concepts(data, tmp_path)
    tasks = {
        "t5": [docs, "--task=t5"],
        "mass": [docs, "--task=masked_s2s", "--tokens-per-sample=100"],
        "mass:en-en": [parallel, "--mass_steps=en-en,zh-zh", "--count=12"],
    }
    for name, flags in tasks.items():
        examples = shown(*flags, "--concept-stage=1")
        texts = [text for title, text in examples if title == f"{name}, stage 1"]
        hidden = [words(re.sub("<.*?>", "", text.split("predicts")[1]).split()) for text in texts]
        assert hidden.count({"the"}) >= 3, name  # a sentence without it gets plain masking
    assert "mass:zh-zh" in dict(examples)


@pytest.mark.pitfall
def test_workers_and_resumes_change_nothing_and_validation_is_plain(docs, tmp_path):
    def train(name, updates, *flags):
        flags = [*FAIRSEQ, f"--max-update={updates}", "--no-epoch-checkpoints", "--save-dir", tmp_path / name, *flags]
        return command("train", docs, *flags).ok()

    staged = [*MLM, "--concept-phase-updates=2", "--update-freq=2", "--batch-size=8"]
    whole = train("whole", 12, *staged)
    assert stages(whole) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 0, 0]  # an epoch has 8
    assert 13 < float(whole.logs("train_inner")[0]["masked_share"]) < 17
    parts = [train("parts", updates, *staged, "--num-workers=2", "--data-buffer-size=4") for updates in (3, 12)]
    assert stages(parts[0]) + stages(parts[1]) == stages(whole)
    torch.testing.assert_close(
        *(weights(tmp_path / name / "checkpoint_last.pt") for name in ("whole", "parts")), atol=0, rtol=0
    )

    still = [
        train(name, 1, *flags, "--lr=1e-20") for name, flags in (("a", MLM[:-1]), ("b", [*MLM, "--concept-stage=1"]))
    ]
    assert len({run.logs("valid")[0]["valid_loss"] for run in still}) == 1
    assert len({run.logs("train_inner")[0]["loss"] for run in still}) == 2


def test_two_ranks_make_the_updates_of_one_that_accumulates_twice(docs, tmp_path):
    # In the last update of the epoch one rank has only a dummy batch, and after a validation that is one of its own.
    flags = [docs, *FAIRSEQ, *MLM, "--optimizer=sgd", "--lr=0.1", "--dropout=0", "--attention-dropout=0"]
    flags += ["--max-epoch=1", "--batch-size=14", "--required-batch-size-multiple=1", "--concept-cycles=1"]
    flags += ["--validate-interval-updates=3"]
    launcher = [BIN / "torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    launcher += ["--local-addr=127.0.0.1", "-m", "fairseq_cli.train", *flags, "--save-dir", tmp_path / "two"]
    two = subprocess.run(launcher, env=ENV | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True, timeout=200)
    assert two.returncode == 0, two.stderr[:8000]
    one = command("train", *flags, "--update-freq=2", "--save-dir", tmp_path / "one").ok()
    assert stages(one) == [0, 1, 2, 3, 4]
    torch.testing.assert_close(
        *(weights(tmp_path / name / "checkpoint_last.pt") for name in ("one", "two")), atol=1e-5, rtol=0
    )


def test_mass_train_fits_the_phases_to_its_limit_and_keeps_the_last_weights(docs, tmp_path):
    # At this rate validation only gets worse.
    flags = [*MLM[1:], "--max-update=20", "--lr=0.3", "--validate-interval-updates=2"]
    run = command("mass", "train", docs, "--save-dir", tmp_path, *flags).ok()
    assert re.findall(r"stage 1 of 4 from update (\d+)", run.err) == ["3", "13"]
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [row["stage"] for row in rows if row.get("masked_share")] == [4]
    assert "at update 20" in run.out + run.err


def test_a_recipe_uses_it_in_its_first_phase(data, tmp_path):
    flags = ["--recipe=mass", "--max-update=3", "--concept-curriculum", "--concept-stage=2", *TOY]
    run = command("mass", "train", with_concepts(data, tmp_path), "--save-dir", tmp_path / "model", *flags).ok()
    assert "stage 2 of 4" in run.err.partition("phase 2 of 2")[0]


def test_mistakes_are_explained(docs, corpora):
    mistakes = {
        "Run `mass concepts": [corpora / "docs", "--concept-curriculum"],
        "serves the tasks": [docs, "--concept-curriculum", "--task=bert"],
        "needs --concept-curriculum": [docs, "--concept-cycles=3"],
        "from 0 to 4": [docs, "--concept-curriculum", "--concept-stage=5"],
    }
    for message, flags in mistakes.items():
        assert message in command("mass", "show", *flags).error()


def test_the_recipe_goes_from_a_graph_to_glue_scores(tmp_path):
    lines = (SAMPLE / "valid.en").read_text("utf-8").split("\n")[:60]
    (tmp_path / "raw text").write_text("\n".join(lines), "utf-8")
    (tmp_path / "graph").write_text(GRAPH)
    (tmp_path / "SST-2").mkdir()
    for name in ("train", "dev"):
        rows = [f"{line}\t{len(line) % 2}\n" for line in lines[:8]]
        (tmp_path / f"SST-2/{name}.tsv").write_text("".join(["sentence\tlabel\n", *rows]), "utf-8")
    script = [ROOT / "scripts/pretraining/curriculum.sh", "graph", "raw text", "my run", "SST-2"]
    scale = {"BUDGET": "1s", "TUNING": "1s", "LAYERS": "1", "WIDTH": "32"}
    run = subprocess.run(script, cwd=tmp_path, env=quick_env() | scale, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-4000:]
    assert re.match(r"SST-2\n.*accuracy", run.stdout, flags=re.DOTALL | re.IGNORECASE)
    assert "concept curriculum: plain masking" in run.stderr
