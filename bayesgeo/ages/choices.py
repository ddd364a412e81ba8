"""The words that its options take. `--help` lists them, and need load nothing else."""

from typing import Literal

Family = Literal["skew-t", "skew-normal", "normal", "zero-width"]
Priors = Literal["geological", "richardson-green"]
