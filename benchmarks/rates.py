"""The rows of a table of effective samples per CPU-second, for bayesgeo and for BayesBay."""

import time
from typing import NamedTuple

import numpy as np

from bayesgeo.posterior.diagnostics import r_hat_and_ess

HEADER = (
    "| Sampler | ESS(k)/CPU-s | Evaluations per ESS | R-hat | Distance | ESS | CPU, s | Wait, s |"
    f"\n{'|---' * 8}|"
)


class Row(NamedTuple):
    k: np.ndarray
    r_hat: float
    ess: float
    cpu_time: float
    evaluations: float
    wait: float

    @property
    def rate(self):
        return self.ess / self.cpu_time

    def probabilities(self):
        return np.bincount(self.k.astype(int).ravel(), minlength=100) / self.k.size

    def show(self, name, exact):
        distance = "" if exact is None else f"{np.abs(self.probabilities() - exact).sum() / 2:.3f}"
        rate = f"{self.rate:,.0f}" if self.rate > 100 else f"{self.rate:.3g}"
        cost = self.evaluations / self.ess
        print(
            f"| {name} | {rate} | {cost:,.0f} | {self.r_hat:.4f} | {distance} | {self.ess:,.0f} "
            f"| {self.cpu_time:,.0f} | {self.wait:.0f} |",
            flush=True,
        )


def ours(fit, *args, **options):
    """R-hat is the largest of any quantity. CPU time and evaluations include warm-up."""
    began = time.monotonic()
    result = fit(*args, progress_bar=False, **options)
    diagnostics, costs = (
        result["diagnostics"],
        (result.attrs[n] for n in ("cpu_time", "evaluations")),
    )
    r_hat, ess = float(diagnostics["r_hat"].max()), float(diagnostics["ess"].sel(quantity="k"))
    return Row(result["posterior"]["k"].to_numpy(), r_hat, ess, *costs, time.monotonic() - began)


def theirs(run, *args):
    """R-hat is that of k alone."""
    began = time.monotonic()
    k, cpu_time, proposals = run(*args)
    return Row(k, *r_hat_and_ess(k), cpu_time, proposals, time.monotonic() - began)
