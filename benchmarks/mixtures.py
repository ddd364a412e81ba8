"""ESS(k) per CPU-second on Richardson and Green's three samples, beside Green's Fortran Nmix.

CPU time is that of the chains on all cores, warm-up included. The whole wait adds compilation
and the checks of convergence.
"""

import json
import statistics
import time

import numpy as np
from peer import SHARED, machine_scale

import bayesgeo as bg

ESS, SEEDS = 20_000, range(3)


def measure(name, seed, nmix):
    values = np.loadtxt(SHARED / f"data/ages/{name}.csv", skiprows=1)
    model = {"family": "normal", "priors": "richardson-green", "max_components": 30}
    began = time.monotonic()
    result = bg.ages.fit(values, 0, **model, ess=ESS, seed=seed, progress_bar=False)
    wait, diagnostics = time.monotonic() - began, result["diagnostics"]
    found = bg.count_probabilities(result)["probability"].reindex(range(1, 31), fill_value=0)
    return (
        float(diagnostics["ess"].sel(quantity="k")) / result.attrs["cpu_time"],
        float(diagnostics["r_hat"].max()),
        np.abs(found - nmix["p_k_from_1"]).max(),
        wait,
    )


if __name__ == "__main__":
    answers = json.loads((SHARED / "answers/ages.json").read_text())
    scale = machine_scale()
    print("| Sample | ESS(k)/CPU-s | Range | Nmix, scaled | Ratio | R-hat | p(k) error | Wait, s |")
    print("|---" * 8 + "|")
    for name in ("galaxy", "enzyme", "acidity"):
        nmix = answers["richardson_green"]["nmix_fortran"][name]
        rates, r_hats, errors, waits = zip(*(measure(name, s, nmix) for s in SEEDS), strict=True)
        rate, theirs = statistics.median(rates), scale * nmix["ess_k_per_cpu_s"]
        print(
            f"| {name} | {rate:,.0f} | {min(rates):,.0f}–{max(rates):,.0f} | {theirs:,.0f} "
            f"| {rate / theirs:.2f} | {max(r_hats):.4f} | {max(errors):.4f} | {waits[0]:.0f} |",
            flush=True,
        )
