"""`--store-ema`: the exponential moving average of the weights, which fairseq only updates and saves."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_MAX_DECAY = 0.9999  # fairseq's default


def initialize_ema(trainer: Any) -> None:
    """Start the average from the initial weights, or restore the `--ema-update-freq` counter that fairseq loses."""
    if ema := trainer.ema:
        ema.update_freq_counter = trainer.get_num_updates() % max(trainer.cfg.ema.ema_update_freq, 1)


def warm_up_ema_decay(trainer: Any) -> None:
    """Set the decay for the next update, as TensorFlow does. At 0.9999, the initial weights dominate a short run."""
    config = trainer.cfg.ema
    step_count = max(trainer.get_num_updates() - config.ema_start_update, 0) // max(config.ema_update_freq, 1)
    config.ema_decay = min((1 + step_count) / (10 + step_count), _MAX_DECAY)


@contextmanager
def use_ema_weights(trainer: Any) -> Iterator[None]:
    """With `--store-ema`, load the averaged weights into the model, and restore the trained weights afterwards."""
    if not trainer.cfg.ema.store_ema:
        yield
        return
    model = trainer.get_model()
    trained = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    model.load_state_dict(trainer.ema.get_model().state_dict())
    try:
        yield
    finally:
        model.load_state_dict(trained)
