"""Pre-training on movie reviews beside Transformers, which gets an export of the same network."""

from collections.abc import Iterator
from functools import partial

from measuring.beside_torch import SMALL_TRANSFORMER, Peer, Pretraining
from measuring.results import Contest
from measuring.training import Plan, Updates
from measuring.workspace import Workspace
from sides import with_transformers

from mass.inference.export import export_hf
from mass.inference.folder import StoredModel

_BOTH = f"{SMALL_TRANSFORMER} --decoder-layers=4"
_MASKED = "--task=mlm --arch=mass_roberta_base"
SMALL = [
    Pretraining("Pre-training masked LM", "small, 4 × 256", f"{_MASKED} {SMALL_TRANSFORMER}", with_mass_train=True),
    Pretraining("Pre-training GPT-2", "small, 4 × 256", f"--task=lm --arch=mass_gpt2_base {SMALL_TRANSFORMER}"),
    Pretraining("Pre-training T5", "small, 4 + 4 × 256", f"--task=t5 --arch=mass_t5_base {_BOTH}"),
    Pretraining("Pre-training BART", "small, 4 + 4 × 256", f"--task=bart --arch=mass_bart_base {_BOTH}"),
]
BASE = Pretraining("Pre-training masked LM", "base, 12 × 768", _MASKED, Updates(1, 2), batch_tokens=1024)


def measure(space: Workspace) -> Iterator[Contest]:
    for case in space.some([*SMALL, BASE], len(SMALL)):
        yield case.contest(space, partial(_exported, space))


def _exported(space: Workspace, plan: Plan) -> Peer:
    task, folder = plan.task, space.new_folder()
    network, tokenizers = task.build_model(plan.cfg.model).network, task.folder.manifest.tokenizers
    spec, weights = network.spec, network.state_dict()
    export_hf(StoredModel(spec, weights, task.vocabs, tokenizers, task.folder.path, task.directions), folder)
    kind = "Seq2SeqLM" if spec.decoder else "CausalLM" if spec.encoder.mask == "causal" else "MaskedLM"
    return partial(with_transformers.train, str(folder), kind)
