"""How often two reported errors of `bg.evidence` cover the exact log evidence, over 50 seeds."""

import tempfile

import jax
import numpy as np
from problems import known

import bayesgeo as bg

SEEDS = 50
LINEAR = known.linear_data(10)
LINE = known.linear_data(2)
CASES = [
    ("Linear, 10 dimensions", known.linear, LINEAR, known.linear_evidence(*LINEAR), "auto"),
    (
        "Polynomial of unknown order",
        bg.ReversibleJump(known.polynomial),
        (known.X, known.Y),
        known.POLYNOMIAL_EVIDENCE,
        "auto",
    ),
    ("Linear, 2 dimensions", known.linear, LINE, known.linear_evidence(*LINE), "smc"),
    ("Linear, 2 dimensions", known.linear, LINE, known.linear_evidence(*LINE), "nested"),
]

if __name__ == "__main__":
    print(f"| Problem | Method | Covered | Mean error | Scatter | Bias |\n{'|---' * 6}|")
    with tempfile.TemporaryDirectory() as cache:
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        for name, model, data, exact, method in CASES:
            options = {"method": method, "progress_bar": False}
            runs = [bg.evidence(model, *data, seed=seed, **options) for seed in range(SEEDS)]
            off, errors = np.transpose([(run.log_evidence - exact, run.error) for run in runs])
            print(
                f"| {name} | {runs[0].method} | {np.mean(np.abs(off) < 2 * errors):.0%} "
                f"| {errors.mean():.4f} | {off.std():.4f} | {off.mean():+.4f} |",
                flush=True,
            )
