"""Small fine-tuning runs for the regression tests, through the public commands."""

import json

import torch
from harness import command

from mass.cli import main
from mass.inference.folder import StoredModel
from mass.nn.network import Network
from mass.nn.weights import draw_normal
from mass.spec import ANY_LANGUAGE
from mass.store.folder import DataFolder
from mass.zoo.presets import PRESETS


def prepare_records(directory, kind, lines, *flags):
    """Prepare `lines` as both the training and the validation split of `directory`."""
    path = directory.with_suffix(".json" if kind == "squad" else ".tsv")
    path.write_text("\n".join(lines) + "\n", "utf-8")
    main(["prepare", kind, f"--train={path}", f"--valid={path}", f"--out={directory}", *map(str, flags)])
    return directory


def save_random_model(data_directory, output_directory, head="mlm", labels=(), **model_flags):
    """Save a one-layer BERT with the vocabulary of `data_directory`."""
    data = DataFolder(data_directory)
    vocabs = {ANY_LANGUAGE: data.vocab(ANY_LANGUAGE)}
    flags = {"encoder_layers": 1, "dropout": 0.0, "attention_dropout": 0.0} | model_flags
    torch.manual_seed(0)
    network = Network(PRESETS["mass_bert_toy"].blueprint.but(**flags).spec(vocabs, [head], labels))
    draw_normal(network, 0.05)
    StoredModel(network.spec, network.state_dict(), vocabs, data.manifest.tokenizers, data.path, []).save(
        output_directory
    )
    return output_directory


def fine_tune(data_directory, initial_model, output_directory, *flags):
    """Run `mass train`, and return the metrics of the best validation."""
    arguments = [data_directory, "--init", initial_model, "--save-dir", output_directory, "--precision=fp32"]
    command("mass", "train", *arguments, "--num-workers=0", *flags).ok()
    return json.loads((output_directory / "run.json").read_bytes())["best"]


def run_fairseq_train(data_directory, task, output_directory, *flags):
    options = ["--user-dir=mass", f"--task={task}", "--arch=mass_start", "--optimizer=adamw", "--precision=fp32"]
    options += ["--batch-size=16", "--num-workers=0", "--no-epoch-checkpoints", "--log-format=json"]
    return command("train", data_directory, *options, "--save-dir", output_directory, *flags)


def evaluate_model(capsys, *arguments):
    """Run `mass evaluate --json`, and return its record."""
    capsys.readouterr()
    main(["evaluate", *map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)
