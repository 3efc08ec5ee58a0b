"""Flash attention, with a plain twin in the kernel's place. This checks how it is called, not CUDA."""

from dataclasses import replace

import pytest
import torch
from flash_twin import flash_twin
from networks import VOCAB, batch, gradients, network, sentences

from mass.nn import flash
from mass.nn.network import Network
from mass.spec import TrainingSpec

ENCODER, DECODER, SOURCE = False, True, False  # whether each attention is causal
PAIRS = batch(sentences([3, 41, 1, 26]), sentences([37, 2, 31, 5], seed=1))
NOISY = TrainingSpec(dropout=0.1, attention_dropout=0.3)


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", property(lambda tensor: False))


def run(model, flash_from):
    """The loss, all gradients in one vector, and the kernel's calls."""
    model.zero_grad()
    model.flash_from = flash_from
    torch.manual_seed(0)
    with flash_twin() as calls:
        loss = model(PAIRS, 0.1)["lm"].total
        loss.backward()
    return loss.detach(), torch.cat([grad.flatten() for grad in gradients(model).values()]).float(), calls


def with_mask(mask):
    spec = network(activation="gelu").spec
    return Network(replace(spec, encoder=replace(spec.encoder, mask=mask)))


@pytest.mark.parametrize(
    ("make", "encoder", "decoder"),
    [
        (lambda: network(activation="gelu"), [ENCODER], [DECODER, SOURCE]),
        (lambda: network(activation="gelu", positions="rotary", head_dim=16), [ENCODER], [DECODER, SOURCE]),
        (lambda: network(activation="gelu", scale_scores=False), [ENCODER], [DECODER, SOURCE]),
        (lambda: network(activation="gelu", positions="relative"), [], [SOURCE]),
        (lambda: network(activation="gelu", residual_attention=True), [], [SOURCE]),
        (lambda: network(TrainingSpec(hidden_token=VOCAB.eos), activation="gelu"), [], [DECODER]),
        (lambda: with_mask("causal"), [True], [DECODER, SOURCE]),
        (lambda: with_mask("prefix"), [], [DECODER, SOURCE]),
    ],
)
def test_flash_attention_serves_where_scores_have_no_bias_and_gives_the_padded_result(make, encoder, decoder):
    model = make().half()
    loss, gradient, calls = run(model, flash_from=1)
    true_loss, true_gradient, _ = run(model.float(), flash_from=None)

    assert [causal for causal, _ in calls] == 2 * encoder + 2 * decoder
    assert abs(loss / true_loss - 1) < 1e-3
    assert (gradient - true_gradient).norm() < 5e-3 * true_gradient.norm()


@pytest.mark.parametrize(("flash_from", "count"), [(None, 0), (42, 0), (41, 4), (37, 6)])
def test_the_length_of_the_keys_decides(flash_from, count):
    model = network()
    model.reduced_dtype = torch.bfloat16
    assert len(run(model, flash_from)[2]) == count


def test_fp32_and_too_many_sequences_are_padded(monkeypatch):
    assert not run(network(), flash_from=1)[2]
    monkeypatch.setattr("mass.nn.network.MOST_SEQUENCES", 3)
    assert not run(network().half(), flash_from=1)[2]


def test_only_training_drops_weights_and_recomputed_layers_drop_the_same():
    model = network(NOISY).half()
    *plain, calls = run(model, flash_from=1)
    *recomputed, _ = run(network(replace(NOISY, recompute_layers=True)).half(), flash_from=1)

    assert {rate for _, rate in calls} == {0.3}
    assert {rate for _, rate in run(model.eval(), flash_from=1)[2]} == {0}
    torch.testing.assert_close(recomputed, plain)


class Card(str):
    """Names the CPU to torch, and passes for a GPU."""

    type = "cuda"


def obstacle(dtype=torch.bfloat16, head_width=8):
    return flash.flash_obstacle.__wrapped__(Card("cpu"), dtype, head_width)


@pytest.mark.parametrize(("dtype", "head_width"), [(torch.bfloat16, 8), (torch.bfloat16, 128), (torch.float16, 64)])
def test_the_trial_accepts_a_right_kernel(dtype, head_width):
    with flash_twin() as calls:
        assert obstacle(dtype, head_width) is None
    assert calls


@pytest.mark.parametrize("fault", ["forgets_causal", "forgets_dropout"])
def test_the_trial_refuses_a_wrong_kernel(fault):
    with flash_twin(**{fault: True}):
        assert obstacle() == "its results differ from plain attention's"


def test_the_trial_says_why_the_kernel_does_not_run():
    assert "_flash_attention_forward" in obstacle()
    assert obstacle(torch.float32) == "it needs bf16 or fp16"
    with flash_twin():
        assert obstacle(head_width=12) == "head_size must be a multiple of 8"
