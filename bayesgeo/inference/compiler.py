"""Compiles samplers with the settings that suit their many small steps."""

import ctypes
import platform
from functools import cache
from typing import Any

import jax


@cache
def _options() -> dict[str, Any]:
    """On a CPU, sums are left to XLA: handing them to YNNPACK doubles the cost of a small step."""
    options = {
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    }
    try:
        jax.jit(lambda: None).lower().compile(options)
    except jax.errors.JaxRuntimeError:  # An experimental option may be gone from a later release.
        return {}
    return options


def compile_program(lowered: jax.stages.Lowered, once: bool = False) -> jax.stages.Compiled:
    """A program that runs only ``once`` is not worth optimising."""
    compiled = lowered.compile(_options() | ({"xla_backend_optimization_level": 0} if once else {}))
    if platform.libc_ver()[0] == "glibc":
        # It would otherwise keep hundreds of megabytes that the compiler's threads have freed.
        ctypes.CDLL(None).malloc_trim(0)
    return compiled
