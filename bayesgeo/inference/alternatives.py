"""Jumps between unrelated NumPyro programs of the same data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import PRNGKeyArray
from numpyro import handlers
from numpyro.primitives import Messenger

from bayesgeo.inference import defaults
from bayesgeo.inference.cache import Values, select
from bayesgeo.inference.kernels import Sweeps
from bayesgeo.inference.moves.choice import uniform_index
from bayesgeo.inference.moves.move import Move, Outcome, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.prior import model_prior, require_proper
from bayesgeo.inference.program import Program
from bayesgeo.inference.sweep import Chain
from bayesgeo.parts.variable_plate import COUNTS

CHOICE = "model"


def _of(model: str, sites: Any) -> list[str]:
    return [site for site in sites if site.startswith(f"{model}/")]


class _Weighted(Messenger):
    """Counts the observations only if their model is the ``chosen`` one."""

    def __init__(self, chosen: Any) -> None:
        self.chosen = chosen
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and (msg["is_observed"] or msg["value"] is not None):
            if COUNTS in msg["infer"]:  # A count that is fixed is a choice of model, not a datum.
                msg["scale"] = 0.0
            msg["scale"] = self.chosen * (1.0 if msg["scale"] is None else msg["scale"])


@dataclass(frozen=True)
class Switch(Move):
    """Jump to another model, with all its unknowns drawn from their prior."""

    models: tuple[str, ...]

    name = "switch model"

    def start(self, position: Position) -> None:
        require_proper(position.program.structure)

    def propose(self, position: Position, noise: PRNGKeyArray, memory: None) -> Proposal:
        latent, count = position.program.structure.latent, len(self.models)
        choice, *keys = jax.random.split(noise, len(latent) + 1)
        new = (position[CHOICE] + 1 + uniform_index(count - 1, jax.random.uniform(choice))) % count

        def enter(site: dict[str, Any]) -> Any:
            if (name := site["name"]) == CHOICE:
                return new
            drawn = site["fn"].sample(
                keys[list(latent).index(name)], site["kwargs"]["sample_shape"]
            )
            entering = new == self.models.index(name.partition("/")[0])
            return jnp.where(entering, drawn, position[name]).astype(latent[name].dtype)

        trace = position.program.run(enter)
        moved = position.set({name: trace[name]["value"] for name in latent})
        sites = [name for name in latent if name != CHOICE]
        return Proposal(
            moved, sum((position.log_prior(s) - moved.log_prior(s)).sum() for s in sites)
        )


@dataclass(frozen=True)
class Within(Move):
    """``move``, which is refused and learns nothing while the chain is in another model."""

    move: Move
    model: int

    @property
    def name(self) -> str:
        return self.move.name

    def start(self, position: Position) -> Any:
        return self.move.start(position)

    def draw(self, key: PRNGKeyArray, program: Program) -> Any:
        return self.move.draw(key, program)

    def propose(self, position: Position, noise: Any, memory: Any) -> Proposal:
        proposal, here = self.move.propose(position, noise, memory), position[CHOICE] == self.model
        log_ratio = jnp.where(here, proposal.log_ratio, -jnp.inf)
        return proposal._replace(log_ratio=log_ratio, note=(proposal, here))

    def update(self, memory: Any, proposal: Proposal, outcome: Outcome) -> Any:
        own, here = proposal.note
        return select(here, self.move.update(memory, own, outcome), memory)


class Alternatives(Sweeps):
    """A kernel that jumps between ``models``, each called with the same arguments.

    Their prior ``probabilities`` are equal by default. A jump draws the new model from its prior,
    so ``bg.sample`` always uses tempering, and the hot chains make the jumps.
    """

    needs_tempering = True

    def __init__(
        self, models: Mapping[str, Callable[..., Any]], probabilities: Sequence[float] | None = None
    ) -> None:
        self.models = tuple(models)
        if len(models) < 2 or not all(str(name).isidentifier() for name in models):
            raise ValueError("Give two or more models, in a dictionary whose keys are plain names.")
        prior = model_prior(models, probabilities)

        @wraps(models[self.models[0]])
        def either(*args: Any, **kwargs: Any) -> None:
            choice = numpyro.sample(CHOICE, dist.Categorical(prior))
            for index, (name, model) in enumerate(models.items()):
                with handlers.scope(prefix=name), _Weighted(choice == index):
                    model(*args, **kwargs)

        super().__init__(either)
        self.attributes["models"] = list(models)

    def _defaults(self, program: Program) -> list[Move]:
        moves: list[Move] = [Switch(self.models)]
        for index, name in enumerate(self.models):
            own = defaults.moves(program, _of(name, program.structure.latent))
            moves += [Within(move, index, repeats=move.repeats) for move in own]
        return moves

    def record(self, program: Program, chain: Chain) -> tuple[Values, Values]:
        draw, statistics = super().record(program, chain)
        position = Position(program, chain.point, chain.point.values)
        for index, name in enumerate(self.models):
            away = draw[CHOICE] != index
            draw |= {site: jnp.where(away, jnp.nan, draw[site]) for site in _of(name, draw)}
            for site in _of(name, position.values):
                statistics["lp"] -= jnp.where(away, position.log_prior(site).sum(), 0)
        return draw, statistics
