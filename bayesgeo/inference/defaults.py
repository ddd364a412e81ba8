"""The moves that a model gets when none are asked for."""

import math

from bayesgeo.inference.moves.birth_death import BirthDeath
from bayesgeo.inference.moves.block_walk import BlockWalk
from bayesgeo.inference.moves.fitted_birth import MOST_FITTED, FittedBirthDeath, fitted_sites
from bayesgeo.inference.moves.hamiltonian import Hamiltonian
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.moves.random_walk import RandomWalk
from bayesgeo.inference.moves.split_merge import SplitMerge
from bayesgeo.inference.moves.table import is_flat, numbers_in_part
from bayesgeo.inference.moves.voronoi_line import VoronoiLine
from bayesgeo.inference.program import Program
from bayesgeo.inference.smoothness import smooth_sites
from bayesgeo.inference.structure import Structure

BATCH = 4
# A site gets one step a sweep for each of its elements, within these limits.
FEWEST_STEPS, MOST_STEPS_IN_PLATE, MOST_STEPS = 2, 12, 200
LARGEST_BLOCK = 100


def jumps(program: Program, plate: str) -> list[Move]:
    """Every kind of jump that suits the plate. Warm-up finds which deserve the time."""
    structure = program.structure
    moves: list[Move] = [BirthDeath(plate, repeats=BATCH, compete=True)]
    if not is_flat(structure, plate):
        return moves
    if all(structure.latent[site].elementwise for site in structure.plates[plate].sites):
        moves.append(SplitMerge(plate, repeats=BATCH, compete=True))
    if line := VoronoiLine.suited_to(program, plate, compete=True):
        return [*moves, *line]
    if 0 < numbers_in_part(structure, fitted_sites(program, plate)) <= MOST_FITTED:
        moves.append(FittedBirthDeath(plate, compete=True))
    return moves


def gradient_moves(program: Program) -> list[Move]:
    smooth = smooth_sites(program)
    return [Hamiltonian(smooth)] if program.structure.likelihood_sites.intersection(smooth) else []


def walks(structure: Structure) -> list[Move]:
    """A walk on each site, and one on all the continuous sites that are in no variable plate."""
    moves: list[Move] = []
    for name, site in structure.latent.items():
        if name not in structure.plates:
            most = MOST_STEPS_IN_PLATE if site.plates else MOST_STEPS
            steps = min(max(math.prod(site.shape), FEWEST_STEPS), most)
            moves.append(RandomWalk(name, repeats=steps))
    block = [
        name
        for name, site in structure.latent.items()
        if not site.discrete and not set(site.plates) & set(structure.counts)
    ]
    size = sum(math.prod(structure.latent[name].shape) for name in block)
    return (
        [*moves, BlockWalk(tuple(block), repeats=2 * size)] if 2 <= size <= LARGEST_BLOCK else moves
    )
