"""The move interface, and the moves that suit any model."""
