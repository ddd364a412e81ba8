"""A log through an unknown number of uniform layers, with unknown noise."""

import numpyro
import numpyro.distributions as dist

import bayesgeo as bg


def model(depth, reading=None):
    with bg.variable_plate("k", dist.DiscreteUniform(1, 12)) as active:
        site = numpyro.sample("site", dist.Uniform(0, 10))
        value = numpyro.sample("value", dist.Uniform(-35, 35))
    noise = numpyro.sample("noise", dist.Uniform(0.1, 20))
    numpyro.sample(
        "reading", dist.Normal(bg.voronoi(depth, site, value, active), noise), obs=reading
    )
