"""Which ladder of temperatures a run starts with, and which may follow it."""

from typing import Any, Literal, NamedTuple

# The first and the most rungs. They are doubled while swaps are accepted less often than this.
WHOLE, SHORT, LEAST_SWAPPING = (10, 40), (4, 16), 0.3
# More rungs cost the evidence nothing, as each adds to its precision.
FOR_EVIDENCE = 20, 160

# What starts a ladder unasked. A short one costs so little that slow chains are cause enough.
Cause = Literal["disagreement", "slowness"]


class Ladders(NamedTuple):
    """``rungs`` is None until tempering starts."""

    rungs: int | None
    fewest: int
    most: int
    cause: Cause | None

    @classmethod
    def of(cls, model: Any, asked: bool | int | None, hottest: float, evidence: bool) -> "Ladders":
        if not 0 <= hottest < 1:
            raise ValueError(f"hottest must be at least 0 and under 1; got {hottest}.")
        if asked is None and (evidence or getattr(model, "needs_tempering", False)):
            asked = True
        if evidence and (hottest or not asked):
            raise ValueError("evidence_error needs parallel tempering, with hottest=0.")
        fewest, most = FOR_EVIDENCE if evidence else SHORT if hottest else WHOLE
        if asked is not None:
            rungs = fewest if asked is True else asked or None
            return cls(rungs, fewest, most if asked is True else 0, None)
        if hottest:
            return cls(None, fewest, most, "slowness")
        usual = getattr(model, "default_moves", True)
        return cls(None, fewest, most, "disagreement" if usual else None)

    @property
    def may_grow(self) -> bool:
        return self.rungs is not None and self.rungs < self.most

    def next(self) -> "Ladders":
        return self._replace(rungs=2 * self.rungs if self.rungs else self.fewest, cause=None)
