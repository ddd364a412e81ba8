"""`bg.anneal`: the best fit, by simulated annealing."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import xarray as xr

from bayesgeo.inference.arguments import Arguments
from bayesgeo.inference.chains import Chains
from bayesgeo.inference.cores import usable_cores
from bayesgeo.inference.driver import FEWEST_CHAINS, require, share_chains, sweeping_kernel
from bayesgeo.inference.progress import Progress
from bayesgeo.inference.results import dataset
from bayesgeo.inference.tempering import Annealed

# Here the spread about the best fit is a hundredth of the posterior's.
LAST_POWER = 1e4


def anneal(
    model: Any,
    /,
    *args: Any,
    seed: int = 0,
    sweeps: int = 2000,
    num_chains: int = FEWEST_CHAINS,
    progress_bar: bool = True,
    **kwargs: Any,
) -> xr.Dataset:
    """Search for the greatest likelihood within the prior's support, cooling over ``sweeps``.

    It takes a model or a kernel, as ``bg.sample`` does. More parts always fit better, so fix any
    count with ``numpyro.handlers.condition``.

    Returns:
        The last model of each chain with its ``log_likelihood``, the best first. Chains that
        differ have found different optima, and call for more ``sweeps``.
    """
    require(seed=(seed, 0), sweeps=(sweeps, 1), num_chains=(num_chains, 1))
    groups, width = share_chains(num_chains, usable_cores())
    with jax.enable_x64(), ThreadPoolExecutor(groups) as pool, Progress(progress_bar) as progress:
        progress.show("Compiling")
        arguments = Arguments.split(args, kwargs)
        kernel = Annealed(sweeping_kernel(model, arguments), sweeps, LAST_POWER)
        chains = Chains(kernel, arguments, groups, width, seed, pool)
        while chains.sweeps < sweeps:
            block = chains.run(1, adapting=True)
            progress.show("Cooling", f"{chains.sweeps:,} sweeps", chains.sweeps / sweeps)
    likelihood = block["sample_stats"]["log_likelihood"]
    order = np.argsort(-likelihood[:, -1])
    draws = block["posterior"] | {"log_likelihood": likelihood}
    sites = chains.structure.sites
    return dataset({name: array[order, -1] for name, array in draws.items()}, sites, ("chain",))
