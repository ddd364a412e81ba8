"""The moves that a kernel takes, and all that is needed to write and check one's own."""

from bayesgeo.inference.checking import check_move
from bayesgeo.inference.curves import Curve, Curves
from bayesgeo.inference.moves.birth_death import BirthDeath
from bayesgeo.inference.moves.block_walk import BlockWalk
from bayesgeo.inference.moves.boundaries import Segments
from bayesgeo.inference.moves.end_bend import EndBend
from bayesgeo.inference.moves.fitted_birth import FittedBirthDeath
from bayesgeo.inference.moves.gibbs import Gibbs
from bayesgeo.inference.moves.hamiltonian import Hamiltonian
from bayesgeo.inference.moves.linearised import LinearisedNodes
from bayesgeo.inference.moves.mapped import MappedMove
from bayesgeo.inference.moves.move import Jump, Move, Proposal, accept
from bayesgeo.inference.moves.nodes import NodeBirthDeath, NodeWalk
from bayesgeo.inference.moves.random_walk import RandomWalk
from bayesgeo.inference.moves.repartition import Repartition
from bayesgeo.inference.moves.slice import Slice
from bayesgeo.inference.moves.split_merge import SplitMerge
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.parts.among_chains import largest_among_chains

__all__ = [
    "BirthDeath",
    "BlockWalk",
    "Curve",
    "Curves",
    "EndBend",
    "FittedBirthDeath",
    "Gibbs",
    "Hamiltonian",
    "Jump",
    "LinearisedNodes",
    "MappedMove",
    "Move",
    "NodeBirthDeath",
    "NodeWalk",
    "Position",
    "Program",
    "Proposal",
    "RandomWalk",
    "Repartition",
    "Segments",
    "Slice",
    "SplitMerge",
    "accept",
    "check_move",
    "largest_among_chains",
]
