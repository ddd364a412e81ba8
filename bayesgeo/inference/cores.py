"""How much work runs at once."""

import jax
from loky import cpu_count


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def usable_cores() -> int:
    """How many groups of chains to run at once. One group fills an accelerator."""
    return 1 if on_accelerator() else cpu_count()
