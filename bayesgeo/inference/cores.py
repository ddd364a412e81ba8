"""How much work runs at once."""

import os

import jax


def usable_cores() -> int:
    """How many groups of chains to run at once. One group fills an accelerator."""
    if jax.default_backend() != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
