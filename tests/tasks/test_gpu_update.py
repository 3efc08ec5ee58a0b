"""fairseq's whole update on torch's `meta` device, which holds no values, so that every transfer can be seen."""

import traceback

import pytest
import torch
from fairseq import metrics, tasks
from fairseq.trainer import Trainer
from harness import PLUGIN, TRAINING
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import mass
from mass.errors import UserError
from mass.nn.linear import Linear, mark_layer_matrix
from mass.tasks import _kernels
from mass.training.configure import configuration

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # hydra's, about how fairseq calls it

aten = torch.ops.aten
CARD = torch.device("meta")


def caller():
    frames = reversed(traceback.extract_stack())
    return next(frame.name for frame in frames if frame.filename != __file__ and "/torch/" not in frame.filename)


class Transfers(TorchDispatchMode):
    """Notes who makes the host wait, and answers with ones. An operation whose shape depends on values fails anyway."""

    def __init__(self):
        super().__init__()
        self.waits, self.operations = [], set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        self.operations.add(operation.overloadpacket)
        if operation is aten._local_scalar_dense.default and args[0].is_meta:
            self.waits.append(caller())
            return 1
        if operation is aten._to_copy.default and kwargs.get("device", args[0].device) != args[0].device:
            if args[0].is_meta or not kwargs.get("non_blocking"):
                self.waits.append(caller())
            if args[0].is_meta:
                return torch.ones(args[0].shape, dtype=args[0].dtype)
        return operation(*args, **kwargs)


class Uploads(TorchFunctionMode):
    """Python's numbers reach a device by a blocking copy that the dispatcher does not see."""

    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        made = function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor) and result.is_meta
        assigned = function is torch.Tensor.__setitem__ and args[0].is_meta and not torch.is_tensor(args[2])
        if made or assigned:
            self.waits.append(caller())
        return result


def trainer_for(data, tmp_path, *flags):
    mass.register()
    words = [data, *PLUGIN, *TRAINING, "--mass_steps=en-en", "--mt_steps=en-zh", f"--save-dir={tmp_path}", *flags]
    cfg = configuration([*map(str, words), "--cpu", "--distributed-world-size=1"])
    task = tasks.setup_task(cfg.task)
    metrics.reset()
    return Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))


@pytest.mark.parametrize(
    ("flags", "flash_from"),
    [
        (["--clip-norm=0", "--report-accuracy"], None),
        (["--optimizer=muon", "--clip-norm=1", "--rotary-positions", "--attention-dropout=0.1"], 1),
    ],
)
def test_the_host_waits_once_in_an_update_and_not_for_the_optimizer(data, tmp_path, monkeypatch, flags, flash_from):
    monkeypatch.setattr("torch.utils._foreach_utils._get_foreach_kernels_supported_devices", lambda: ["meta"])
    trainer = trainer_for(data, tmp_path, "--precision=bf16", *flags)
    network, trainer.task.device = trainer.get_model().network.to(CARD), CARD
    network.flash_from = flash_from
    for layer in network.modules():
        if isinstance(layer, Linear):
            mark_layer_matrix(layer.weight)  # this device makes the parameters anew
    dataset = trainer.task.dataset("train")
    samples = [dataset.collater(range(start, len(dataset), 100)) for start in (0, 1)]

    with Transfers() as transfers, Uploads(transfers.waits):
        log = trainer.train_step(samples)

    assert transfers.waits == ["fetch"]
    assert log["loss"] > 0 and metrics.get_smoothed_value("train", "gnorm") == 1
    assert aten._fused_adamw_ in transfers.operations
    assert (aten._flash_attention_backward in transfers.operations) == bool(flash_from)
    assert not trainer.task.unread_logs


@pytest.mark.parametrize(
    ("choice", "obstacle", "flash_from"),
    [("auto", None, 64), ("always", None, 1), ("never", None, None), ("auto", "too old", None)],
)
def test_the_flag_and_the_card_choose_flash_attention(data, tmp_path, monkeypatch, choice, obstacle, flash_from):
    trainer = trainer_for(data, tmp_path, "--precision=bf16")
    network, args = trainer.get_model().network, trainer.task.args
    assert network.flash_from is None and not network.compiled
    monkeypatch.setattr(_kernels, "flash_obstacle", lambda *_: obstacle)
    args.flash_attention = choice
    _kernels.choose_kernels(network, args, CARD, training=True)
    assert network.flash_from == flash_from


def test_flash_attention_cannot_be_demanded_of_a_cpu(data, tmp_path):
    with pytest.raises(UserError, match="--flash-attention always does not work here: it needs a GPU"):
        trainer_for(data, tmp_path, "--flash-attention=always")


def test_a_missing_compiler_is_reported_before_training(data, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("Cannot find a working triton installation.\nMore advice")

    monkeypatch.setattr("mass.nn.compiled.call_compiled", fail)
    with pytest.raises(UserError, match=r"--compile does not work here: Cannot find a working triton installation\. R"):
        trainer_for(data, tmp_path, "--compile")
