"""When a run is called converged, on chains whose behaviour is scripted."""

import math
from types import SimpleNamespace

import numpy as np

from bayesgeo.inference.chains import BLOCK
from bayesgeo.inference.progress import Progress
from bayesgeo.inference.schedule import Budget, sample_until_converged


class Scripted:
    """Independent normal draws, which ``disturb(sweep, vector, likelihood)`` may change."""

    structure = SimpleNamespace(sites={}, counts=[])

    def __init__(self, disturb):
        self.sweeps, self.disturb, self.random = 0, disturb, np.random.default_rng(0)

    def run(self, thinning, adapting):
        vector, likelihood = (
            self.random.normal(size=(4, BLOCK, 40)),
            self.random.normal(size=(4, BLOCK)),
        )
        self.disturb(self.sweeps, vector, likelihood)
        self.sweeps += BLOCK * thinning
        return {
            "posterior": {"x": vector},
            "sample_stats": {"lp": likelihood, "log_likelihood": likelihood},
        }


def run(disturb=lambda *_: None, until=None):
    return sample_until_converged(
        Scripted(disturb), 400, Budget(math.inf, 2000), Progress(False), None, until
    )


def test_a_late_arrival_is_discarded():
    def arrive_late(sweep, vector, likelihood):
        likelihood[0] -= 50 * (sweep < 200)

    sampled = run(arrive_late)
    assert sampled.converged
    assert sampled.discarded_sweeps >= 200


def test_a_count_that_arrives_late_is_discarded_and_little_else():
    class Counting(Scripted):
        structure = SimpleNamespace(sites={}, counts=["k"])

        def run(self, thinning, adapting):
            k = self.random.poisson(5, (4, BLOCK))
            k[0] += 40 * (self.sweeps < 50)
            block = super().run(thinning, adapting)
            return block | {"posterior": {"k": k}}

    budget = Budget(math.inf, 2000)
    chains = Counting(lambda *_: None)
    sampled = sample_until_converged(chains, 400, budget, Progress(False), None, None)
    assert sampled.converged
    assert 50 <= sampled.discarded_sweeps < 150


def test_a_visit_to_another_mode_is_kept():
    def visit(sweep, vector, likelihood):
        vector[0] += 50 * (sweep < 200)

    assert run(visit).draws["posterior"]["x"].max() > 40


def test_every_element_of_an_array_must_converge():
    def disagree(sweep, vector, likelihood):
        vector[0, :, 4] += 50

    assert not run(disagree).converged


def test_a_further_condition_keeps_the_run_going():
    assert run(until=lambda draws: draws["x"].shape[1] > 900).draws["posterior"]["x"].shape[1] > 900
    assert not run(until=lambda draws: False).converged
