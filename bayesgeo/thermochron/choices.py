"""The words that its options take. `--help` lists them, and need load nothing else."""

from typing import Literal

Unsupported = Literal["omit", "substitute"]
