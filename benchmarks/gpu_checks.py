"""Jobs of gpu.py that are not timed. Each returns a line for the report, or fails."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from common import PLUGIN, run
from gpu_bench import Bench
from torch import Tensor

import mass
from mass.batch import Batch, pack
from mass.inference.folder import StoredModel
from mass.nn.network import Network
from mass.objectives.translation import translation
from mass.spec import TrainingSpec

Errors = dict[str, tuple[float, float]]  # precision -> relative errors of the loss and of the gradient

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

_GRADIENT_ERRORS = {"fp32": 1e-3, "bf16": 1e-1, "fp16": 2e-2}  # relative, over all weights
_LEAST_SAME = 0.99  # rounding may decide a near tie the other way
_MOST_BLEU_CHANGE = 0.7


def train_model(bench: Bench, size: str) -> str:
    """An architecture that stock fairseq can run too."""
    folder = bench.work / size
    length = ["--max-update=2", "--max-tokens=256"] if bench.toy else ["--max-update=300", "--max-tokens=8192"]
    flags = ["--arch=xtransformer", *bench.shape(size), *length, "--lr=0.008", "--disable-validation"]
    run(["mass", "train", bench.work / "data", "--save-dir", folder, *flags])
    return falling_loss(bench, folder)


def budget(bench: Bench) -> str:
    """`mass train` with nothing but a budget, and then with a larger one."""
    folder = bench.work / "budget"
    command = ["mass", "train", bench.work / "data", "--save-dir", folder]
    runs = [run([*command, f"--budget={seconds}s"]) for seconds in ((6, 12) if bench.toy else (15, 25))]
    flags = json.loads((folder / "run.json").read_text())["flags"]
    chosen = ", ".join(f"{name} {flags[name]}" for name in ("encoder-layers", "encoder-embed-dim", "max-tokens"))
    ends = "; ".join(f"{result.seconds:.0f} s: {result.lines[-1][1].partition(': ')[2]}" for result in runs)
    return f"{chosen}; {ends}; {falling_loss(bench, folder)}"


def short_run(bench: Bench, flags: Sequence[str], fp16: bool) -> str:
    """`mass train` with validation and a resume."""
    data, folder = bench.work / "mono-data", bench.work / re.sub(r"\W", "", f"{flags}{fp16}")
    command = ["mass", "train", data, "--save-dir", folder, *bench.shape("small"), *flags, *bench.fp16 * fp16]
    for updates in (4, 6) if bench.toy else (14, 20):
        run([*command, f"--max-update={updates}"])
    return falling_loss(bench, folder)


def falling_loss(bench: Bench, folder: Path) -> str:
    logs = sorted(folder.rglob("metrics.jsonl"), key=lambda path: path.stat().st_mtime)  # one for each phase
    rows = [row for path in logs for row in map(json.loads, path.read_text().splitlines()) if row["split"] == "train"]
    first, last = rows[0], rows[-1]
    assert bench.toy or last["loss"] < first["loss"], rows
    return f"loss {first['loss']:.2f} -> {last['loss']:.2f} at update {last['update']}, {last['seconds']} s"


def two_ranks(bench: Bench, wrapper: str, fp16: bool) -> str:
    """With a resume. fairseq stops by itself if the ranks' gradients differ."""
    # NCCL refuses two ranks on one card.
    sharing = [] if torch.cuda.device_count() > 1 else ["--distributed-backend=gloo", "--device-id=0"]
    launcher = ["torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [*launcher, "--local-addr=127.0.0.1", "--no-python", "fairseq-train", bench.work / "mono-data"]
    command += [*PLUGIN, *bench.shape("small"), "--mass_steps=en-en", "--mt_steps=en-de", "--max-tokens=1024"]
    command += ["--optimizer=adam", "--lr=1e-3", "--no-epoch-checkpoints", "--log-format=json"]
    command += [f"--ddp-backend={wrapper}", *sharing, *bench.fp16 * fp16, f"--save-dir={bench.work / wrapper}"]
    losses = []
    for updates in (4, 8):
        lines = run([*command, f"--max-update={updates}"]).lines
        losses.append(float(re.findall(r'"valid_loss": "(.*?)"', "\n".join(line for _, line in lines))[-1]))
    assert losses[1] < losses[0], losses
    return f"{'gloo' if sharing else 'NCCL'}; validation loss {losses[0]} -> {losses[1]}"


def gradients(bench: Bench, name: str) -> str:
    """Of a trained model on 128 test pairs, against fp32 on the CPU."""
    model = StoredModel.read(bench.work / name)

    def ids(lang: str) -> list[np.ndarray]:
        tokenizer, vocab = model.tokenizer(lang), model.vocabs[lang]
        return [np.array(vocab.encode(tokenizer.encode(line))) for line in bench.test_text(lang)[:128]]

    examples = [translation(*pair, model.vocabs["de"]) for pair in zip(ids("en"), ids("de"), strict=True)]
    batch = pack(examples, "mt", model.directions[0])
    errors = errors_against_cpu(bench, model.network(), batch)
    assert are_small(errors), errors
    return describe_errors(errors)


def errors_against_cpu(bench: Bench, network: Network, batch: Batch) -> Errors:
    true = loss_and_gradient(placed(network, "cpu", "fp32"), batch)
    return {
        precision: relative_errors(loss_and_gradient(placed(network, bench.device, precision), batch), true)
        for precision in bench.precisions
    }


def relative_errors(found: tuple[float, Tensor], true: tuple[float, Tensor]) -> tuple[float, float]:
    return abs(found[0] / true[0] - 1), float((found[1] - true[1]).norm() / true[1].norm())


def are_small(errors: Errors) -> bool:
    return all(error < _GRADIENT_ERRORS[precision] for precision, both in errors.items() for error in both)


def describe_errors(errors: Errors) -> str:
    return "; ".join(f"{name}: loss {loss:.1e}, gradient {gradient:.1e}" for name, (loss, gradient) in errors.items())


def placed(original: Network, device: str, precision: str, training: TrainingSpec | None = None) -> Network:
    """A copy as in training, where fp16 halves the weights and bf16 only the products. By default without dropout."""
    training = training or TrainingSpec(hidden_token=original.spec.training.hidden_token)
    network = Network(replace(original.spec, training=training))
    network.load_state_dict(original.state_dict())
    network.to(device, torch.float16 if precision == "fp16" else torch.float32)
    network.reduced_dtype = torch.bfloat16 if precision == "bf16" else None
    return network


def loss_and_gradient(network: Network, batch: Batch) -> tuple[float, Tensor]:
    losses = network(batch.to(next(network.parameters()).device), 0.1)
    loss = torch.stack([loss.total for loss in losses.values()]).sum()
    loss.backward()
    grads = [weight.grad.flatten() for weight in network.parameters() if weight.grad is not None]
    return loss.item(), torch.cat(grads).cpu().double()


def same_as_cpu(bench: Bench, name: str, settings: Mapping[str, object]) -> str:
    lines = bench.test_text("en")[:300]
    on_cpu, on_gpu = (mass.load(bench.work / name, device) for device in ("cpu", bench.device))
    same = same_share(*(model.generate(lines, None, None, **settings) for model in (on_cpu, on_gpu)))
    assert same >= _LEAST_SAME, same
    return f"{same:.1%} of {len(lines)} lines are the same"


def same_share(first: Sequence[str], second: Sequence[str]) -> float:
    return fmean(a == b for a, b in zip(first, second, strict=True))


def precisions(bench: Bench, name: str) -> str:
    lines, folder = bench.test_text("en"), bench.work / name
    outputs = {kind: mass.load(folder, bench.device, kind).generate(lines) for kind in bench.precisions}
    outputs["--fast"] = mass.load(folder, bench.device).generate(lines, fast=True)
    scores = {kind: bench.bleu(found) for kind, found in outputs.items()}
    assert all(score > scores["fp32"] - _MOST_BLEU_CHANGE for score in scores.values()), scores
    return "BLEU " + ", ".join(
        f"{kind} {scores[kind]:.2f} ({same_share(found, outputs['fp32']):.1%} the same)"
        for kind, found in outputs.items()
    )


def fairseq_generate(bench: Bench, flags: Sequence[str], fp16: bool) -> str:
    command = ["fairseq-generate", bench.work / "data", "--user-dir=mass", "--task=xmasked_seq2seq", "-s=en", "-t=de"]
    command += ["--path", bench.work / "budget", "--max-len-b=60", *flags, *bench.fp16 * fp16]
    last_line = run(command).lines[-1][1]
    score = float(re.findall(r"= ([\d.]+)", last_line)[0])
    assert bench.toy or score > 5, last_line
    return f"BLEU {score}"
