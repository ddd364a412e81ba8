"""The interface that every move implements, and the rule that accepts them all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from bayesgeo.inference.cache import select
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program

# Without this, a count that the data leave free would cycle in step with the sweeps.
TURN_AT_RANDOM = 0.05


def accept(log_odds: Float[Array, "*n"], uniform: Float[Array, "*n"]) -> Bool[Array, "*n"]:
    """The Metropolis-Hastings-Green rule (Gallagher et al. 2009, equation 12). NaN is refused."""
    return jnp.log(uniform) < log_odds


class Proposal(NamedTuple):
    """Where a move would go.

    ``log_ratio`` is log q(back) - log q(forth) + log |Jacobian|; the kernel adds the prior and
    the likelihood. Give ``-inf`` for a move that cannot be made, and ``None`` for an update that
    already leaves the posterior unchanged, such as a Gibbs draw. ``note`` is for ``update``.

    A move that runs the forward model itself gives how many ``evaluations`` it made, counting a
    derivative as one more, and how many were ``failures`` that gave NaN.
    """

    position: Position
    log_ratio: Any
    note: Any = None
    evaluations: Any = 0
    failures: Any = 0


class Outcome(NamedTuple):
    """What became of a proposal.

    ``rate`` decays through warm-up, and is 0 after it. ``uniform`` is a fresh random number.
    """

    accepted: Bool[Array, ""]
    probability: Float[Array, ""]
    rate: Float[Array, ""]
    uniform: Float[Array, ""]


@dataclass(frozen=True, kw_only=True)
class Move(ABC):
    """One way of changing a chain's position, tried ``repeats`` times in each sweep.

    Methods are written for one chain and traced by JAX. Random numbers come from ``draw``,
    apart from the position, so that they can be generated in blocks.

    Jumps that ``compete`` share a budget of work, which warm-up divides by how far each moves the
    counts. ``repeats`` is then the size of a batch.
    """

    repeats: int = 1
    compete: bool = False
    # Whether its proposals with no ratio allow for ``program.power``. If not, hot chains skip them.
    tempers: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """The move's label in tables of acceptance."""
        return type(self).__name__

    def ignores_order(self, program: Program) -> bool:
        """Whether every slot is treated alike, which spares shuffling them after ``append``."""
        return False

    def start(self, position: Position) -> Any:
        """What the move remembers between steps, such as a step size: any tree of arrays."""
        return None

    def draw(self, key: PRNGKeyArray, program: Program) -> Any:
        """The random numbers for one proposal. By default, a key."""
        return key

    @abstractmethod
    def propose(self, position: Position, noise: Any, memory: Any) -> Proposal:
        """Map the position and the numbers from ``draw`` to a proposal."""

    def update(self, memory: Any, proposal: Proposal, outcome: Outcome) -> Any:
        """The memory for the next step. Scale any tuning by ``outcome.rate``."""
        return memory


@dataclass(frozen=True, kw_only=True)
class Jump(Move):
    """A pair of moves, each undoing the other, that add and remove a part.

    The chain keeps its direction until a jump is refused (Gagnon and Doucet's non-reversible
    jump), so the ratios hold no probability of going up or down. Both directions share the
    numbers from ``draw``, as only one is taken.
    """

    @abstractmethod
    def up(self, position: Position, noise: Any) -> Proposal:
        """Propose one part more."""

    @abstractmethod
    def down(self, position: Position, noise: Any) -> Proposal:
        """Propose one part fewer."""

    def start(self, position: Position) -> Bool[Array, ""]:
        return jnp.array(True)

    def propose(self, position: Position, noise: Any, memory: Bool[Array, ""]) -> Proposal:
        up, down = self.up(position, noise), self.down(position, noise)
        position = up.position.where(memory, down.position)
        effort = up.evaluations + down.evaluations, select(memory, up.failures, down.failures)
        return Proposal(position, *select(memory, up[1:3], down[1:3]), *effort)

    def update(self, memory: Array, proposal: Proposal, outcome: Outcome) -> Bool[Array, ""]:
        return (memory == outcome.accepted) ^ (outcome.uniform < TURN_AT_RANDOM)
