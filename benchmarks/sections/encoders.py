"""Pre-training recurrent, convolutional and RealFormer encoders on movie reviews, beside plain torch."""

from collections.abc import Iterator
from functools import partial

from measuring import limit
from measuring.beside_torch import SMALL_TRANSFORMER, Peer, Pretraining
from measuring.results import Contest
from measuring.training import Plan, Updates
from measuring.workspace import Workspace
from sides import plain_encoders

from mass.nn.weights import blank_network

_LSTM, _GRU, _GATED = (f"--task=lm --arch=mass_{name}" for name in ("lstm_lm_base", "gru_lm_base", "gated_cnn_9"))
_TEXT_CNN, _REALFORMER = (f"--task=mlm --arch=mass_{name}_base" for name in ("text_cnn", "realformer"))
_NARROW = "--encoder-embed-dim=256 --embedding-dim=128"
_MEDIUM = "--encoder-layers=6 --encoder-embed-dim=512 --encoder-ffn-embed-dim=2048 --encoder-attention-heads=8"
_FEW = Updates(1, 2)
SMALL = [
    Pretraining("Pre-training an LSTM", "small, 2 × 256", f"{_LSTM} {_NARROW}"),
    Pretraining("Pre-training a GRU", "small, 2 × 256", f"{_GRU} {_NARROW}"),
    Pretraining("Pre-training a gated CNN", "small, 3 × 256", f"{_GATED} {_NARROW} --encoder-layers=3"),
    Pretraining("Pre-training a TextCNN", "base, 2 × 512", _TEXT_CNN, Updates(2, 20)),
    Pretraining("Pre-training RealFormer", "small, 4 × 256", f"{_REALFORMER} {SMALL_TRANSFORMER}"),
]
LARGE = [  # not compiled, to save time
    Pretraining("Pre-training an LSTM", "base, 2 × 512", _LSTM, _FEW, compiles=False),
    Pretraining("Pre-training a gated CNN", "9 × 807", _GATED, _FEW, batch_tokens=1024, compiles=False),
    Pretraining("Pre-training RealFormer", "6 × 512", f"{_REALFORMER} {_MEDIUM}", _FEW, compiles=False),
]


def measure(space: Workspace) -> Iterator[Contest]:
    for case in space.some(SMALL + LARGE, len(SMALL)):
        yield case.contest(space, _plain_twin)


def _plain_twin(plan: Plan) -> Peer:
    spec = plan.task.spec
    ours = next(blank_network(spec).encoders.children()).get_submodule("body")
    assert limit.matrix_weights(plain_encoders.LanguageModel(spec).body) == limit.matrix_weights(ours)
    return partial(plain_encoders.train, spec)
