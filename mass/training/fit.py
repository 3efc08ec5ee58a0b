"""The defaults of `mass train`: a model size, regularization and schedule that suit the data and the time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mass.hardware import fastest_training_dtype
from mass.nn.linear import project
from mass.training.flags import SMOOTHED_CRITERION, Flags, number, parse_update_frequencies

_TOKENS_PER_WEIGHT = 2.0  # a model is too large unless it will see this many target tokens per weight
_WEIGHTS_PER_TOKEN = 20  # and too large with more weights than this per target token of the corpus
MOST_EPOCHS = 150  # nothing is left to learn after so many
_LAYER_SECONDS = 3e-3  # what a layer costs in each update, however small the batch
_SEARCH_COST = 0.8  # of writing a token by greedy search, relative to training on it
ADAMS = ("muon", "adam", "fused_adam", "adamw", "bert_adam")  # the optimizers with Adam's flags
_VALIDATIONS = 5
_MAX_VALIDATION_FRACTION = 0.05  # of a time budget
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 30, 900  # between validations
_MOST_EPOCHS_BETWEEN_VALIDATIONS = 12
_MAX_REQUIRED_EPOCHS = 10  # a small corpus need not be repeated more often, however large the model
_MIN_REQUIRED_UPDATES = 200


@dataclass(frozen=True)
class Size:
    encoder_layers: int
    decoder_layers: int
    dim: int
    ffn_dim: int

    def weights(self, vocab_size: int, source_ratio: float = 1.0) -> float:
        """Multiplications per target token, which at a ratio of 1 is also the number of weights."""
        attention, feed_forward = 4 * self.dim**2, 2 * self.dim * self.ffn_dim
        encoder = self.encoder_layers * (attention + feed_forward) + self.decoder_layers * attention / 2
        decoder = self.decoder_layers * (1.5 * attention + feed_forward)
        return source_ratio * encoder + decoder + vocab_size * self.dim


_SIZES = [
    Size(2, 2, 128, 384),
    Size(3, 3, 128, 384),
    Size(3, 3, 192, 576),
    Size(4, 3, 256, 768),
    Size(6, 4, 384, 1536),
    Size(6, 6, 512, 2048),
    Size(8, 6, 768, 3072),
    Size(12, 6, 1024, 4096),
]


@dataclass(frozen=True)
class Workload:
    """One epoch of all steps together."""

    steps: float  # a step that is sampled less counts for less
    sentences: int
    source_tokens: int
    target_tokens: int
    vocab_size: int
    back_translated: float = 0.0  # the share of the target tokens whose source must first be searched for


@dataclass(frozen=True)
class Machine:
    flops: float  # of large matrix products, in one process
    softmax_seconds: float  # for each number; the yardstick for all other work on activations
    processes: int

    @classmethod
    def measure(cls, device: torch.device, precision: str, processes: int) -> "Machine":
        def seconds(work: Callable[[], Tensor]) -> float:
            start = time.perf_counter()
            work()[0, 0].item()  # reading a value waits for a GPU
            return time.perf_counter() - start

        dtypes = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
        dtype = dtypes.get(precision) or fastest_training_dtype(device)
        rows, dim = (2048, 256) if device.type == "cpu" else (16384, 2048)
        x, weight = (torch.ones(count, dim, dtype=dtype, device=device) for count in (rows, 2 * dim))
        product = min(seconds(lambda: project(x, weight)) for _ in range(8))
        softmax = min(seconds(lambda: x.softmax(1)) for _ in range(8))
        return cls(4 * rows * dim * dim / product, softmax / x.numel(), processes)

    def tokens_per_second(self, size: Size, work: Workload, batch_tokens: float) -> float:
        """The constants are fitted to runs on one CPU. An error changes the size chosen, not the time taken."""
        ratio = work.source_tokens / work.target_tokens
        products = 1.2 * 6 * size.weights(work.vocab_size, ratio) / self.flops
        activations = work.vocab_size + 20 * size.dim * (ratio * size.encoder_layers + 1.5 * size.decoder_layers)
        per_update = _LAYER_SECONDS * (size.encoder_layers + size.decoder_layers + 2) * work.steps
        seconds = products + 3 * activations * self.softmax_seconds + per_update / batch_tokens
        return self.processes / (seconds * (1 + _SEARCH_COST * work.back_translated))


@dataclass(frozen=True)
class Forecast:
    """What a run at one size is expected to get through."""

    size: Size
    tokens: float
    batch_tokens: int  # --max-tokens
    updates: float
    epochs: float
    seconds: float | None


def compute_mean_update_frequency(flags: Flags, epochs: float) -> float:
    """Return the mean number of batches per update in the first `epochs` epochs, which `--update-freq` may list."""
    *early, last = parse_update_frequencies(flags)
    early_updates = sum(min(max(epochs - index, 0), 1) / frequency for index, frequency in enumerate(early))
    return epochs / (early_updates + max(epochs - len(early), 0) / last) if early else last


def forecast(size: Size, work: Workload, given: Flags, seconds: float | None, machine: Machine | None) -> Forecast:
    """The batch grows with the run, and the run's length may depend on the batch, so settle them in turn."""
    # --max-tokens counts padding and the longer side, and holds for each step.
    fill = 0.85 * work.steps * work.target_tokens / max(work.source_tokens, work.target_tokens)
    longest_side = max(work.source_tokens, work.target_tokens) / work.sentences
    batch, tokens = 2048.0, float(work.target_tokens)
    for _ in range(4):
        accumulated = compute_mean_update_frequency(given, tokens / work.target_tokens)
        per_update = accumulated * fill * batch
        if "batch-size" in given:
            per_update = accumulated * number(given, "batch-size") * work.steps * work.target_tokens / work.sentences
        limits = [number(given, "max-update") * per_update, number(given, "max-epoch") * work.target_tokens]
        if seconds and machine:
            speed = machine.tokens_per_second(size, work, per_update)
            limits += [seconds * speed, MOST_EPOCHS * work.target_tokens]
        tokens = min(limit for limit in limits if limit > 0)
        fitted = min(math.sqrt(tokens) / work.steps, work.target_tokens / fill / 8, 16384)
        batch = number(given, "max-tokens", max(fitted, 1024, 8 * longest_side))
    duration = tokens / speed if seconds and machine else None
    return Forecast(size, tokens, round(batch / 128) * 128, tokens / per_update, tokens / work.target_tokens, duration)


def fit(work: Workload, given: Flags, seconds: float | None, machine: Machine | None) -> Forecast:
    """The largest size that both the time and the data can fill. Sizes in `given` stay as they are."""

    def as_given(size: Size) -> Size:
        multiple = 2 * math.lcm(*(int(number(given, f"{side}-attention-heads", 1)) for side in ("encoder", "decoder")))
        dim = int(number(given, "encoder-embed-dim", math.ceil(size.dim / max(multiple, 1)) * multiple))
        return replace(
            size,
            encoder_layers=int(number(given, "encoder-layers", size.encoder_layers)),
            decoder_layers=int(number(given, "decoder-layers", size.decoder_layers)),
            dim=dim,
            ffn_dim=int(number(given, "encoder-ffn-embed-dim", size.ffn_dim * dim // size.dim)),
        )

    smallest, *larger = (forecast(as_given(size), work, given, seconds, machine) for size in _SIZES)
    fitting = [
        run
        for run in larger
        if run.size.weights(work.vocab_size)
        <= min(run.tokens / _TOKENS_PER_WEIGHT, work.target_tokens * _WEIGHTS_PER_TOKEN)
    ]
    return fitting[-1] if fitting else smallest


def compute_min_epochs(run: Forecast, work: Workload) -> int:
    """Return the epochs that a model needs from scratch: one target token per weight, and a few hundred updates."""
    for_size = min(run.size.weights(work.vocab_size) / work.target_tokens, _MAX_REQUIRED_EPOCHS)
    return math.ceil(min(max(for_size, _MIN_REQUIRED_UPDATES * run.epochs / run.updates), MOST_EPOCHS))


def size_flags(size: Size, given: Flags | None = None) -> Flags:
    """The decoder's attention heads follow an `--encoder-attention-heads` in `given`."""
    heads = next(
        count
        for count in range(max(size.dim // 64, min(4, size.dim // 16), 1), 0, -1)
        if size.dim % (2 * count) == 0 or count == 1
    )
    values = {
        "encoder-layers": size.encoder_layers,
        "decoder-layers": size.decoder_layers,
        "encoder-embed-dim": size.dim,
        "encoder-ffn-embed-dim": size.ffn_dim,
        "encoder-attention-heads": heads,
        "decoder-attention-heads": (given or {}).get("encoder-attention-heads", heads),
    }
    return {name: str(value) for name, value in values.items()}


@dataclass(frozen=True)
class Past:
    """What an earlier phase has done with the same text."""

    epochs: float = 0.0
    same_objective: bool = False


def recipe_flags(run: Forecast, given: Flags, fine_tuning: bool, past: Past | None = None) -> Flags:
    """Everything but the model's shape. A flag that only suits a default is left out when that default is replaced."""
    optimizer = given.get("optimizer", "muon")
    narrowness = math.sqrt(128 / run.size.dim)
    rate = 0.028 * narrowness * min(1, 600 / run.updates) ** 0.4
    warmup = min(max(run.updates / 25, min(run.updates / 4, 50)), 2000)
    if optimizer != "muon":
        rate, warmup = rate * narrowness / 4, min(2 * warmup, run.updates / 3)
    if fine_tuning:
        rate /= 2
    past = past or Past()
    if past.same_objective:  # a short phase at a high rate would lose more than it could anneal again
        rate /= 5
    # Each repeat of the data needs more regularization.
    dropout = min(max(0.085 * math.log2(max(run.epochs + past.epochs, 1) / 5), 0), 0.3)

    values: dict[str, object] = {"optimizer": optimizer, "lr": f"{rate:.2g}"}
    values |= schedule_flags(given, warmup, run.updates)
    if optimizer in ADAMS:
        values |= {"adam-betas": "(0.9,0.98)", "weight-decay": 0.05}
    values |= {"criterion": SMOOTHED_CRITERION, "label-smoothing": 0.1}
    if "batch-size" not in given:
        values |= {"max-tokens": run.batch_tokens, "max-tokens-valid": max(8192, run.batch_tokens)}
    values |= {"dropout": round(dropout, 2), "clip-norm": 1.0, "required-batch-size-multiple": 1}
    return {name: str(value) for name, value in values.items()}


def get_warmup_share(given: Flags, updates: float) -> float | None:
    """Return the fraction of `updates` that the user's warm-up takes. None without one, or if it never ends."""
    share = number(given, "warmup-share", number(given, "warmup-updates", -1) / updates)
    return share if 0 <= share < 1 else None


def schedule_flags(given: Flags, warmup: float, updates: float) -> Flags:
    scheduler = given.get("lr-scheduler", "wsd")
    flags: Flags = {"lr-scheduler": scheduler}
    if scheduler == "wsd" and (share := get_warmup_share(given, updates) or 0) > 0.5:
        flags["decay-share"] = f"{1 - share:g}"  # the default decay would begin before the learning rate reaches --lr
    if scheduler in ("wsd", "inverse_sqrt", "polynomial_decay", "cosine", "fixed"):
        flags["warmup-updates"] = str(max(round(warmup), 1))
    if scheduler in ("polynomial_decay", "cosine"):
        flags["lr-period-updates" if scheduler == "cosine" else "total-num-update"] = str(max(round(updates), 2))
    return flags


def validation_interval(updates: float, seconds: float | None, epochs: float, validation_seconds: float = 0) -> int:
    """In updates. Each validation takes `validation_seconds`, if that is known, and also saves a checkpoint."""
    count: float = _VALIDATIONS
    if seconds and validation_seconds:
        affordable_count = _MAX_VALIDATION_FRACTION * seconds // validation_seconds
        # If only the final validation is affordable, the interval must exceed even an underestimated run.
        count = min(count, affordable_count) if affordable_count > 1 else 0.5
    count = max(count, (seconds or 0) / _LONGEST_PAUSE_SECONDS, epochs / _MOST_EPOCHS_BETWEEN_VALIDATIONS)
    if seconds:
        count = min(count, seconds / _SHORTEST_PAUSE_SECONDS)
    return max(math.ceil(updates / count), 20)
