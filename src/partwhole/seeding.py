"""Randomness as a function of the seed and the step, so that there is none to save."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


@contextmanager
def seeded(*key: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed torch's generators from `key`, and give the caller's state back afterwards."""
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    if device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    else:
        with torch.random.fork_rng(devices=[device], device_type=device.type):
            torch.manual_seed(seed)
            yield
