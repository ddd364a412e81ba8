"""The moves that a model gets when none are asked for."""

import math
from collections.abc import Collection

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

BATCH, REPARTITIONS = 4, 6
# A site gets one step a sweep for each of its elements, within these limits.
FEWEST_STEPS, MOST_SMOOTH_STEPS, MOST_STEPS_IN_PLATE, MOST_STEPS = 2, 4, 24, 200
LARGEST_BLOCK = 100


def jumps(program: Program, plate: str) -> list[Move]:
    """Every kind of jump that suits the plate. Warm-up finds which deserve the time."""
    structure = program.structure
    moves: list[Move] = [BirthDeath(plate, repeats=BATCH, compete=True)]
    if not is_flat(structure, plate):
        return moves
    if all(structure.latent[site].elementwise for site in structure.plates[plate].sites):
        moves.append(SplitMerge(plate, repeats=BATCH, compete=True))
    # It does not compete, as its worth lies in crossing between modes, which is rare.
    if line := VoronoiLine.suited_to(program, plate, repeats=REPARTITIONS):
        return [*moves, *line]
    if 0 < numbers_in_part(structure, fitted_sites(program, plate)) <= MOST_FITTED:
        moves.append(FittedBirthDeath(plate, compete=True))
    return moves


def gradient_moves(program: Program, sites: Collection[str]) -> list[Move]:
    smooth = tuple(site for site in smooth_sites(program) if site in sites)
    return [Hamiltonian(smooth)] if program.structure.likelihood_sites.intersection(smooth) else []


def walks(structure: Structure, sites: Collection[str], smooth: Collection[str] = ()) -> list[Move]:
    """A walk on each site, and one on all the continuous sites whose size is fixed.

    The ``smooth`` sites of a plate need fewer steps, as a Hamiltonian move changes them too.
    """
    moves: list[Move] = []
    block: list[str] = []
    size = 0
    for name in (name for name in sites if name not in structure.plates):
        site = structure.latent[name]
        in_plate = MOST_SMOOTH_STEPS if name in smooth else MOST_STEPS_IN_PLATE
        most, numbers = in_plate if site.plates else MOST_STEPS, math.prod(site.shape)
        moves.append(RandomWalk(name, repeats=min(max(numbers, FEWEST_STEPS), most)))
        if not site.discrete and not set(site.plates) & set(structure.counts):
            block, size = [*block, name], size + numbers
    if 2 <= size <= LARGEST_BLOCK:
        moves.append(BlockWalk(tuple(block), repeats=2 * size))
    return moves


def moves(program: Program, sites: Collection[str]) -> list[Move]:
    """Jumps, a Hamiltonian move and walks, for ``sites``."""
    plates = [plate for plate in program.structure.counts if plate in sites]
    jumping = [jump for plate in plates for jump in jumps(program, plate)]
    walking = walks(program.structure, sites, smooth_sites(program))
    return [*jumping, *gradient_moves(program, sites), *walking]
