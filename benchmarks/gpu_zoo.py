"""Jobs of gpu.py for the zoo. Each returns a line for the report, or fails."""

import copy
import json
import traceback
from dataclasses import replace
from itertools import starmap
from pathlib import Path

import numpy as np
import torch
from common import run
from gpu_bench import Bench
from gpu_checks import Errors, are_small, describe_errors, errors_against_cpu, falling_loss

import mass
from mass.items.table import ANSWER_TASKS, OBJECTIVES
from mass.mix import Mix
from mass.nn.network import Network
from mass.search.options import SearchOptions
from mass.search.run import search_all
from mass.spec import Route
from mass.text.lines import read_lines
from mass.vocab import Vocab
from mass.zoo.presets import PRESETS, Preset

_LINES, _DOCUMENT_LINES = 2000, 5
_VOCAB_SIZE = 701  # odd, so that the loss must pad its logits
_EXAMPLES = 24
_MOST_SCORE_CHANGE = 1e-3  # relative

# Each family with its own task, and BERT with each fine-tuning task.
TOYS = {preset.family: preset for preset in PRESETS.values() if preset.size == "toy"}
TOYS |= {task: replace(TOYS["bert_cls"], task=task) for task in ANSWER_TASKS.values() if task != "cls"}


def prepare_corpora(multi30k: Path, folder: Path) -> None:
    """A small data folder of each kind, all with one vocabulary."""
    folder.mkdir()
    english, german = (list(read_lines(multi30k / f"train.{lang}"))[:_LINES] for lang in ("en", "de"))
    documents = [english[start : start + _DOCUMENT_LINES] for start in range(0, len(english), _DOCUMENT_LINES)]
    texts = {
        "pairs": ["\t".join(pair) for pair in zip(english, german, strict=True)],
        "lines": [" ".join(document) for document in documents],
        "docs": ["\n".join(document) + "\n" for document in documents],
        "labelled": [f"{'man' if ' man ' in line else 'other'}\t{line}" for line in english],
        "scored": [f"{len(line) / 20}\t{line}" for line in english],
        "multilabel": [f"{line} __label__{len(line) % 3} __label__{len(line) % 5}" for line in english],
        "choices": ["\t".join([*document[:4], str(len(document[0]) % 3)]) for document in documents],
        "squad": [" ".join(document) for document in documents],
    }
    for kind, records in texts.items():
        cut = len(records) // 10
        for split, chosen in (("train", records[cut:]), ("valid", records[:cut])):
            text = _as_squad(chosen) if kind == "squad" else "\n".join(chosen) + "\n"
            (folder / f"{kind}.{split}").write_text(text, "utf-8")
        splits = [f"--{split}={folder / f'{kind}.{split}'}" for split in ("train", "valid")]
        vocabulary = [f"--vocab-size={_VOCAB_SIZE}"] if kind == "pairs" else [f"--like={folder / 'pairs'}"]
        run(["mass", "prepare", kind, *splits, *vocabulary, "--out", folder / kind])


def _as_squad(contexts: list[str]) -> str:
    def paragraph(number: int, context: str) -> object:
        answer = {"text": context.partition(".")[0], "answer_start": 0}
        return {"context": context, "qas": [{"id": str(number), "question": "What is first?", "answers": [answer]}]}

    return json.dumps({"data": [{"title": "Captions", "paragraphs": list(starmap(paragraph, enumerate(contexts)))}]})


def toys(bench: Bench) -> str:
    """Every toy's loss and gradients on a batch of its task, against fp32 on the CPU."""
    mass.register()
    found, failed = [], []
    for name, preset in TOYS.items():
        try:
            found.append(errors := _check_toy(bench, preset))
            print(f"{name}: {describe_errors(errors)}")
            assert are_small(errors)
        except Exception:  # the others should still be heard
            traceback.print_exc()
            failed.append(name)
    assert not failed, failed
    worst = {name: tuple(np.max([errors[name] for errors in found], axis=0)) for name in bench.precisions}
    return f"{len(found)} toys; at worst {describe_errors(worst)}"


def _check_toy(bench: Bench, preset: Preset) -> Errors:
    from fairseq import tasks

    from mass.training.configure import configuration, quietly

    flags = [f"--task={preset.task}", f"--arch={preset.arch}", "--user-dir=mass", "--optimizer=adam", "--batch-size=1"]
    with quietly():
        cfg = configuration([str(_corpus(bench, preset)), *flags])
        task = tasks.setup_task(cfg.task)
        task.plan_training(cfg.model)
        (step,) = task.steps("valid", training=False)
    mix = Mix.for_validation([step], [np.arange(len(step.source_sizes))[:_EXAMPLES]], seed=1)
    (batch,) = mix.batches(range(len(mix)))
    torch.manual_seed(1)
    network = Network(task.spec)
    for route in task.directions:
        _check_search(bench, network, route, task.vocabs[route.target])
    return errors_against_cpu(bench, network, batch)


def _check_search(bench: Bench, network: Network, route: Route, vocab: Vocab) -> None:
    """By the scores, because random weights leave many near ties among the tokens."""
    rng, options = np.random.default_rng(1), SearchOptions(beam=3, max_length_b=6)
    sources = [np.append(rng.choice(vocab.ordinary, length), vocab.eos) for length in range(1, 10)]
    on_cpu, on_gpu = (
        [best.score for best, *_ in search_all([copy.deepcopy(network).to(device)], route, vocab, sources, options)]
        for device in ("cpu", bench.device)
    )
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=_MOST_SCORE_CHANGE)


def commands(bench: Bench, toy: str) -> str:
    """`mass train`, and then `mass evaluate` on both devices."""
    preset, folder = TOYS[toy], bench.work / toy
    data, flags = _corpus(bench, preset), [f"--arch={preset.arch}", f"--task={preset.task}"]
    run(["mass", "train", data, *flags, f"--max-update={2 if bench.toy else 60}", "--save-dir", folder])
    scores = []
    for device in ("cpu", bench.device):
        lines = run(["mass", "evaluate", folder, data, "--json", f"--device={device}"]).lines
        name, entry = next(iter(json.loads("\n".join(line for _, line in lines)).items()))
        scores.append(entry["score"])
    np.testing.assert_allclose(scores[1], scores[0], rtol=_MOST_SCORE_CHANGE)
    return f"{falling_loss(bench, folder)}; validation {name} {scores[1]:.4f}, and {scores[0]:.4f} on the CPU"


def _corpus(bench: Bench, preset: Preset) -> Path:
    return bench.work / "corpora" / OBJECTIVES[preset.task].corpus
