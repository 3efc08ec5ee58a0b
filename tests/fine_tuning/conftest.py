"""One easy problem in every kind of data: a sentence names an animal, and the answer follows from which."""

import json

import numpy as np
import pytest
import torch

import mass
from mass.cli import main
from mass.inference.folder import StoredModel
from mass.nn.network import Network
from mass.nn.weights import draw_normal
from mass.spec import ANY_LANGUAGE
from mass.store.folder import DataFolder
from mass.zoo.presets import PRESETS

ANIMALS, FILLERS = ["cat", "dog", "hen", "fox"], ["we", "saw", "the", "old", "one", "there"]
SPLITS = {"train": 96, "valid": 21}


def texts(count, seed):
    rng = np.random.default_rng(seed)
    for animal in rng.integers(4, size=count).tolist():
        words = rng.choice(FILLERS, rng.integers(2, 9)).tolist()
        words.insert(rng.integers(len(words)), ANIMALS[animal])
        yield animal, " ".join(words)


def question(number, animal, text):
    answer = {"text": ANIMALS[animal], "answer_start": text.index(ANIMALS[animal])}
    return {"context": text, "qas": [{"id": str(number), "question": "we saw", "answers": [answer]}]}


def files(rows):
    def choices(right, text):
        return "\t".join(text if place == right else "the old one" for place in range(4))

    sts_header = "index\tgenre\tfilename\tyear\told_index\tsource1\tsource2\tsentence1\tsentence2\tscore"
    return {
        "labelled": [f"{'pet' if animal < 2 else 'wild'}\t{text}" for animal, text in rows],
        "multilabel": [f"{text} __label__{ANIMALS[animal]}{' __label__pet' * (animal < 2)}" for animal, text in rows],
        "choices": [f"o\twe saw\t{choices(animal, text)}\t{animal}" for animal, text in rows],
        "scored": [sts_header, *(f"0\tg\tf\t0\t0\ta\tb\t{text}\twe saw\t{animal / 2}" for animal, text in rows)],
        "squad": [json.dumps({"data": [{"paragraphs": [question(n, *row) for n, row in enumerate(rows)]}]})],
    }


@pytest.fixture(scope="session")
def animals(tmp_path_factory):
    """The raw files KIND.SPLIT, the data folders KIND, and `start`, an untrained encoder. Do not change them."""
    mass.register()
    folder = tmp_path_factory.mktemp("animals")
    for seed, (split, count) in enumerate(SPLITS.items()):
        for kind, lines in files(list(texts(count, seed))).items():
            (folder / f"{kind}.{split}").write_text("\n".join(lines) + "\n")
    commands = {
        "scored": ["glue", "--name=sts-b"],
        "choices": ["choices", "--context-column=2", "--choice-columns", *"3456", "--label-column=7"],
    }
    for kind in ("labelled", "multilabel", "choices", "scored", "squad"):
        vocabulary = "--subwords=space" if kind == "labelled" else f"--like={folder / 'labelled'}"
        splits = [f"--{split}={folder / f'{kind}.{split}'}" for split in SPLITS]
        main(["prepare", *commands.get(kind, [kind]), *splits, vocabulary, f"--out={folder / kind}"])

    data = DataFolder(folder / "labelled")
    vocabs = {ANY_LANGUAGE: data.vocab(ANY_LANGUAGE)}
    blueprint = PRESETS["mass_bert_toy"].blueprint.but(encoder_layers=1, dropout=0.0, attention_dropout=0.0)
    torch.manual_seed(0)
    network = Network(blueprint.spec(vocabs, ["mlm"]))
    draw_normal(network, 0.05)
    StoredModel(network.spec, network.state_dict(), vocabs, data.manifest.tokenizers, data.path, []).save(
        folder / "start"
    )
    return folder
