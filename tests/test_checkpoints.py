"""A run that is cut off carries on to the very draws that it would have made."""

import itertools

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import bayesgeo as bg
from bayesgeo.inference import checkpoints
from bayesgeo.inference.chains import Chains

Y = np.array([0.3, 1.9, 1.1])


def level(y, spread=3.0):
    numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal(0, spread))), obs=y)


KERNEL = bg.Metropolis(level, moves=[bg.moves.RandomWalk("x")], default_moves=False)


def sample(*args, kernel=KERNEL, **options):
    return bg.sample(kernel, *args or [Y], progress_bar=False, annotate=False, **options)


def same(first, second):
    return all(first[name].equals(second[name]) for name in first.children)


@pytest.fixture
def work(monkeypatch):
    """Counts the blocks that are computed, and presses Ctrl-C at number ``limit``.

    Saves come every few blocks, by a clock that ticks each time it is read.
    """
    state, advance = {"blocks": 0, "limit": None}, Chains._advance

    def counted(*args):
        state["blocks"] += 1
        if state["blocks"] == state["limit"]:
            raise KeyboardInterrupt
        return advance(*args)

    class Clock:
        monotonic = process_time = itertools.count().__next__

    monkeypatch.setattr(Chains, "_advance", counted)
    monkeypatch.setattr(checkpoints, "time", Clock)
    monkeypatch.setattr(checkpoints, "SECONDS", 10)
    return state


def test_a_run_cut_off_at_random_gives_the_same_draws(work, tmp_path):
    whole, total = sample(), work["blocks"]
    for trial, limit in enumerate(np.random.default_rng(0).integers(1, total, 20)):
        work |= {"blocks": 0, "limit": limit}
        with pytest.raises(KeyboardInterrupt):
            sample(checkpoint=tmp_path / str(trial))
        assert same(sample(checkpoint=tmp_path / str(trial)), whole)
        assert work["blocks"] <= total + 6


@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [{"parallel_tempering": 3}, {"kernel": level}],
    ids=["tempered", "NUTS"],
)
def test_other_kernels_carry_on(work, tmp_path, options):
    first, work["blocks"] = sample(checkpoint=tmp_path, **options), 0
    max(tmp_path.glob("*/*.npz")).write_bytes(b"")
    assert same(sample(checkpoint=tmp_path, **options), first)
    assert 1 < work["blocks"] <= 6


def test_a_finished_run_is_extended(work, tmp_path):
    options = {"num_chains": 8, "checkpoint": tmp_path}
    longer, total = sample(num_chains=8, ess=3000), work["blocks"]
    short, work["blocks"] = sample(**options), 0
    assert same(sample(ess=3000, **options), longer)
    assert work["blocks"] < total - 20
    assert same(sample(**options), short)


def test_a_run_carries_on_with_other_cores(work, tmp_path):
    first, work["blocks"] = sample(checkpoint=tmp_path, cores=2), 0
    assert same(sample(checkpoint=tmp_path, cores=1), first)
    assert work["blocks"] == 1


def test_a_checkpoint_of_anything_else_is_refused(tmp_path):
    first = sample(checkpoint=tmp_path)
    for args, options in [([Y + 1e-9], {}), ([Y, 3.1], {}), ([Y], {"seed": 1})]:
        with pytest.raises(bg.InputError, match="other data"):
            sample(*args, checkpoint=tmp_path, **options)
    assert same(sample(checkpoint=tmp_path), first)


def test_a_full_disk_does_not_end_the_run(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.warns(UserWarning, match="No checkpoint"):
        assert same(sample(checkpoint=tmp_path), sample())


def test_a_notebook_keeps_the_draws_so_far(work, monkeypatch):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    work["limit"] = 24
    with pytest.warns(bg.ConvergenceWarning):
        result = sample()
    assert result.attrs["interrupted"]
    assert result["posterior"].sizes["draw"] == 75
