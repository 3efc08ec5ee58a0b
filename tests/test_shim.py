"""The hook acts when Python starts and when fairseq is first imported, so these tests need fresh processes."""

import json
import pkgutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import _mass_shim

# Importing fairseq takes seconds, so one process makes every observation.
OBSERVE = """
import argparse, dataclasses, json, multiprocessing, pickle, sys

original = dataclasses.dataclass

import torch
from fairseq import checkpoint_utils, options
from fairseq.data import Dictionary
from fairseq.models.transformer import TransformerModel
from fairseq.sequence_generator import SequenceGenerator

seen = {}
seen["start_method"] = multiprocessing.get_start_method()
seen["torch_keeps_stand_in"] = getattr(torch.jit, "script", json.dumps).__module__ == "_mass_shim"


@dataclasses.dataclass
class Ordinary:
    value: int = 0


seen["dataclass_restored"] = dataclasses.dataclass is original
seen["ordinary_hashable"] = Ordinary.__hash__ is not None
seen["others_left_with_wrapper"] = [
    name
    for name, module in list(sys.modules.items())
    if not name.startswith("fairseq")
    and getattr(getattr(module, "__dict__", {}).get("dataclass"), "__module__", None) == "_mass_shim"
]

sizes = "--encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 16 --encoder-ffn-embed-dim 16"
args = options.parse_args_and_arch(options.get_training_parser(), f". --arch transformer {sizes}".split())
words = Dictionary()
for word in "abcdefgh":
    words.add_symbol(word)
task = argparse.Namespace(source_dictionary=words, target_dictionary=words)
torch.manual_seed(0)
saved = TransformerModel.build_model(args, task)
history = [{"criterion_name": "", "optimizer_name": "", "lr_scheduler_state": {}, "num_updates": 0}]
state = {"args": args, "model": saved.state_dict(), "optimizer_history": history}
state["extra_state"] = {"train_iterator": {"epoch": 1}}

torch.save(state, "plain.pt")
loaded = checkpoint_utils.load_checkpoint_to_cpu("plain.pt")
seen["loaded_arch"] = loaded["args"].arch

torch.save({**state, "stranger": Ordinary()}, "unknown.pt")
try:
    checkpoint_utils.load_checkpoint_to_cpu("unknown.pt")
    seen["refusal"] = ""
except pickle.UnpicklingError as error:
    seen["refusal"] = str(error)

model = TransformerModel.build_model(args, task)
model.load_state_dict(loaded["model"])
generator = SequenceGenerator([model.eval()], words, beam_size=2, max_len_b=6)


def decode(rows):
    tokens = torch.tensor(rows)
    sample = {"net_input": {"src_tokens": tokens, "src_lengths": tokens.ne(words.pad()).sum(1)}}
    return [[best["tokens"].tolist(), best["score"].item()] for best, *_ in generator.generate([model], sample)]


long, short = [4, 5, 6, 7, words.eos()], [8, 9, words.eos()]
seen["post_norm"] = not model.encoder.layers[0].normalize_before
seen["padded"] = decode([long, [words.pad()] * 2 + short])
seen["one_by_one"] = decode([long]) + decode([short])
print(json.dumps(seen))
"""


def run_python(code, folder):
    result = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    return json.loads(run_python(OBSERVE, tmp_path_factory.mktemp("elsewhere")).stdout.splitlines()[-1])


def test_start_up_loads_the_hook_and_nothing_heavy(tmp_path):
    modules = set(run_python("import sys; print(*sys.modules)", tmp_path).stdout.split())

    assert "_mass_shim" in modules
    assert modules.isdisjoint({"mass", "torch", "fairseq", "numpy"})


def test_the_installed_start_file_names_the_hook():
    entry_point = Path(sysconfig.get_path("purelib"), "mass_shim.start").read_text(encoding="utf-8")

    assert pkgutil.resolve_name(entry_point.strip()) is _mass_shim.install
    assert Path(sysconfig.get_path("purelib"), "mass_shim.pth").is_file()  # Python pairs the two by their stem


def test_fairseq_imports_without_warnings_from_an_unrelated_directory(tmp_path):
    result = run_python("import fairseq; print(fairseq.__version__)", tmp_path)

    assert result.stdout == "0.12.2\n"
    assert [line for line in result.stderr.splitlines() if "| INFO |" not in line] == []


def test_dataclasses_outside_fairseq_are_untouched(seen):
    assert seen["dataclass_restored"]
    assert not seen["ordinary_hashable"]
    assert seen["others_left_with_wrapper"] == []


def test_workers_are_forked_and_torch_is_left_as_it_was(seen):
    assert (seen["start_method"], seen["torch_keeps_stand_in"]) == ("fork", False)


def test_a_checkpoint_holding_flags_loads(seen):
    assert seen["loaded_arch"] == "transformer"


def test_a_checkpoint_naming_an_unknown_class_is_refused(seen):
    assert "__main__.Ordinary" in seen["refusal"]


def test_a_loaded_post_norm_transformer_decodes_a_padded_batch(seen):
    assert seen["post_norm"]
    for (tokens, score), (tokens_alone, score_alone) in zip(seen["padded"], seen["one_by_one"], strict=True):
        assert tokens == tokens_alone
        assert score == pytest.approx(score_alone, abs=1e-4)
