"""ESS(k) per CPU-second in 2D Voronoi travel-time tomography, beside BayesBay.

Arguments: the seeds of the synthetic surveys to run. No exact p(k) is known, so the distance is
BayesBay's from ours.
"""

import sys
from functools import partial

import numpyro
import numpyro.distributions as dist
import peer
from rates import HEADER, ours, theirs
from straight_rays import FEWEST, MOST, NOISE_RANGE, SLOWNESS, peer_problem, survey

import bayesgeo as bg

PEER_CHAINS, PEER_PROPOSALS, MINUTES = 8, 400_000, 8


def tomography(pixels, lengths, times=None):
    with bg.variable_plate("k", dist.DiscreteUniform(FEWEST, MOST)) as active:
        site = numpyro.sample("site", dist.Uniform(0, 1).expand([2]).to_event(1))
        slowness = numpyro.sample("slowness", dist.Uniform(*SLOWNESS))
    noise = numpyro.sample("noise", dist.Uniform(*NOISE_RANGE))
    field = bg.voronoi(pixels, site, slowness, active)
    numpyro.sample("times", dist.Normal(lengths @ field, noise), obs=times)


if __name__ == "__main__":
    print(HEADER)
    for seed in map(int, sys.argv[1:] or [0, 1]):
        pixels, lengths, times = survey(seed)
        own = ours(
            bg.sample, tomography, pixels, bg.sparse_matrix(lengths), times, max_minutes=MINUTES
        )
        own.show(f"bg.sample, survey {seed}", None)
        other = theirs(peer.run, partial(peer_problem, seed), PEER_PROPOSALS, PEER_CHAINS)
        other.show(f"BayesBay, survey {seed}", own.probabilities())
        print(f"Ratio: {own.rate / other.rate:.1f}", flush=True)
