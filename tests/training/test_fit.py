from itertools import pairwise

import pytest

from mass.training import fit

SMALL = fit.Workload(steps=1, sentences=30_000, source_tokens=400_000, target_tokens=400_000, vocab_size=8000)
LARGE = fit.Workload(steps=1, sentences=5_000_000, source_tokens=10**8, target_tokens=10**8, vocab_size=32_000)
CPU, GPU = fit.Machine(5e11, 3e-10, 1), fit.Machine(3e14, 3e-12, 1)


def test_more_time_never_gives_a_smaller_model():
    runs = [fit.fit(LARGE, {}, seconds, GPU) for seconds in (10, 100, 1000, 10_000, 100_000)]
    sizes = [run.size.weights(0) for run in runs]
    assert all(smaller <= larger for smaller, larger in pairwise(sizes))
    assert sizes[-1] > 20 * sizes[0]


def test_little_data_caps_the_size_and_the_time_and_gets_more_dropout():
    short, long = fit.fit(SMALL, {}, 30, CPU), fit.fit(SMALL, {}, 86_400, GPU)
    assert long.size.dim <= 256
    assert long.seconds < 3600
    dropouts = [float(fit.recipe_flags(run, {}, fine_tuning=False)["dropout"]) for run in (short, long)]
    assert dropouts[0] == 0 < dropouts[1]


@pytest.mark.parametrize(
    ("seconds", "validation_seconds", "expected_count"), [(600, 1, 5), (600, 14, 2), (80, 3, 0.5), (9000, 600, 10)]
)
def test_slow_validation_is_rarer_but_still_saves_every_15_minutes(seconds, validation_seconds, expected_count):
    assert fit.validation_interval(1000, seconds, 2, validation_seconds) == 1000 / expected_count


@pytest.mark.parametrize("dim", [8, 30, 96, 200, 512])
def test_a_given_width_is_kept_and_gets_heads_that_divide_it(dim):
    flags = fit.size_flags(fit.fit(SMALL, {"encoder-embed-dim": str(dim), "max-epoch": "5"}, None, None).size)
    assert flags["encoder-embed-dim"] == str(dim)
    assert dim % (2 * int(flags["encoder-attention-heads"])) == 0
