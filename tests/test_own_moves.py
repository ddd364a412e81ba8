"""Moves written as maps get the right Jacobian, and the checker names what is wrong with others."""

import re

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from proofs import LIMIT, Broken, count_error, jump_ratio_times
from scipy import stats

import bayesgeo as bg


def masses(total=None):
    with bg.variable_plate("k", dist.Poisson(2.0), max_size=4) as active:
        mass = numpyro.sample("mass", dist.Exponential(1.0))
    numpyro.sample("total", dist.Poisson(1 + jnp.where(active, mass, 0).sum()), obs=total)


def split(m, u):
    whole, k = m["mass"][u["slot"]], m["k"]
    mass = m["mass"].at[u["slot"]].set(whole * u["share"]).at[k].set(whole * (1 - u["share"]))
    return {"k": k + 1, "mass": mass}, {"slot": u["slot"]}


def merge(m, u):
    first, k = m["mass"][u["slot"]], m["k"] - 1
    whole = first + m["mass"][k]
    return {"k": k, "mass": m["mass"].at[u["slot"]].set(whole)}, u | {"share": first / whole}


def split_law(m):
    return {"slot": dist.DiscreteUniform(0, m["k"] - 1), "share": dist.Beta(2.0, 3.0)}


def merge_law(m):
    return {"slot": dist.DiscreteUniform(0, m["k"] - 2)}


def rescale(m, u):
    return {"mass": m["mass"] * u["factor"]}, {"factor": 1 / u["factor"]}


def factor_law(m):
    return {"factor": dist.Gamma(8.0, 7.0)}


SPLIT = bg.moves.MappedMove(split, split_law, merge, merge_law)
RESCALE = bg.moves.MappedMove(rescale, factor_law)


@pytest.mark.long
@pytest.mark.parametrize("move", [SPLIT, RESCALE], ids=["split", "rescale"])
def test_a_sound_map_passes(move):
    check = bg.moves.check_move(masses, move, 3)
    assert check, check
    assert "passes" in str(check)


@pytest.mark.long
def test_mapped_moves_give_the_exact_posterior():
    """Given k, the masses sum to a Gamma, so their part of the total is negative binomial."""
    rest = np.arange(7)
    given_k = [stats.nbinom(k, 0.5).pmf(rest) if k else rest == 0 for k in range(5)]
    exact = stats.poisson(2).pmf(range(5)) * (given_k @ stats.poisson(1).pmf(6 - rest))
    moves = [SPLIT, RESCALE, bg.moves.BirthDeath("k")]
    result = bg.sample(bg.ReversibleJump(masses, moves=moves, default_moves=False), 6, ess=4000)
    assert count_error(result, exact / exact.sum()) < LIMIT
    assert result["moves"]["acceptance"].sel(move="split") > 0.1


def merge_to_mean(m, u):
    changes, back = merge(m, u)
    return changes | {"mass": changes["mass"].at[u["slot"]].divide(2)}, back


def split_evenly(m, u):
    return split(m, u | {"share": 0.5})


def slot_law(m):
    return {"slot": split_law(m)["slot"]}


@pytest.mark.long
@pytest.mark.parametrize(
    ("move", "fault"),
    [
        (bg.moves.MappedMove(split, split_law, merge_to_mean, merge_law), "does not restore mass"),
        (
            bg.moves.MappedMove(
                split_evenly, slot_law, lambda m, u: (merge(m, u)[0], u), merge_law
            ),
            r"takes \d continuous numbers in \(m, u\) to \d",
        ),
        (bg.moves.MappedMove(split_evenly, split_law, merge, merge_law), "singular Jacobian"),
        (bg.moves.MappedMove(rescale, lambda m: {"factor": dist.Uniform(1, 2)}), "can never draw"),
        (Broken(SPLIT, jump_ratio_times(1.2)), "prior of 'k', toward higher"),
        (
            Broken(RESCALE, lambda a, b: jnp.log(a["mass"] / b["mass"]).sum()),
            "prior of 'mass', toward lower",
        ),
    ],
)
def test_the_checker_names_the_fault(move, fault):
    check = bg.moves.check_move(masses, move, 3)
    assert not check
    assert re.search(fault, str(check)), check


def test_a_map_that_forgets_to_return_u_is_refused():
    move = bg.moves.MappedMove(lambda m, u: (rescale(m, u)[0], {}), factor_law)
    with pytest.raises(bg.ModelError, match="factor"):
        bg.moves.check_move(masses, move, 3)
