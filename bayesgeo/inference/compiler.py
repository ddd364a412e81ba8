"""Compiles samplers with the settings that suit their many small steps, and keeps the code."""

import ctypes
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

_FOLDER, _LEAST_SECONDS = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
_TURN = threading.Lock()
_displaced: list[dict[str, Any]] = []  # For each keeper, as fits may overlap on several threads.


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    if not settings[_FOLDER]:
        compilation_cache.reset_cache()


@contextmanager
def keeping_compiled_code() -> Iterator[None]:
    """Uses JAX's cache on disk, then puts its settings back, as the user's other code is theirs."""
    with _TURN:
        _displaced.append({name: getattr(jax.config, name) for name in (_FOLDER, _LEAST_SECONDS)})
        folder = _displaced[-1][_FOLDER] or platformdirs.user_cache_dir("bayesgeo")
        _configure({_FOLDER: folder, _LEAST_SECONDS: 0})
    try:
        yield
    finally:
        with _TURN:
            _configure(_displaced.pop())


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


@cache
def jitted(function: Callable[..., Any]) -> Callable[..., Any]:
    """``jax.jit`` with those settings. It cannot be called from within other compiled code."""
    return jax.jit(function, compiler_options=_options())


def compile_program(lowered: jax.stages.Lowered, once: bool = False) -> jax.stages.Compiled:
    """A program that runs only ``once`` is not worth optimising."""
    compiled = lowered.compile(_options() | ({"xla_backend_optimization_level": 0} if once else {}))
    if platform.libc_ver()[0] == "glibc":
        # It would otherwise keep hundreds of megabytes that the compiler's threads have freed.
        ctypes.CDLL(None).malloc_trim(0)
    return compiled
