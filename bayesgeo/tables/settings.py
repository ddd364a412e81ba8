"""Settings that are checked before anything runs."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from bayesgeo.tables.table import InputError, listed

MOST_NODES = 80


class Strict(BaseModel):
    """Refuses unknown names, and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known(cls, settings: Any) -> Any:
        names = [*cls.model_fields, *(f.alias for f in cls.model_fields.values() if f.alias)]
        for name in settings if isinstance(settings, dict) else ():
            if name not in names:
                close = difflib.get_close_matches(str(name).lower(), names, 1)
                cure = f"did you mean {close[0]!r}" if close else f"choose from {listed(names, 99)}"
                raise ValueError(f"there is no setting {name!r}; {cure}")
        return settings

    @classmethod
    def taken(cls, options: dict[str, Any]) -> Self:
        """From those of a call's ``options`` that are its own, which are removed."""
        return cls.checked({n: options.pop(n) for n in cls.model_fields if n in options}, "fit")

    @classmethod
    def checked(cls, settings: Mapping[str, Any], source: str) -> Self:
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, e['loc']))}: {e['msg'].removeprefix('Value error, ')}".lstrip(
                    ": "
                )
                for e in error.errors()
            )
            raise InputError(f"{source}: {'; '.join(faults)}.") from error


class Nodes(Strict):
    """The mean of the Poisson prior on a history's free nodes, and any bound on them."""

    mean_nodes: float = Field(default=5.0, ge=0.5, le=40)
    max_nodes: int | None = Field(default=None, ge=1, le=MOST_NODES)


# A range, or one number, which fixes the quantity.
Ends = Annotated[tuple[float, float], BeforeValidator(lambda v: (v, v) if np.isscalar(v) else v)]


def within(low: float, high: float) -> AfterValidator:
    """Puts ``Ends`` in order, and refuses those beyond these limits."""

    def ordered(ends: tuple[float, float]) -> tuple[float, float]:
        if not low <= min(ends) <= max(ends) <= high:
            raise ValueError(f"it must lie from {low:g} to {high:g}")
        return min(ends), max(ends)

    return AfterValidator(ordered)


def wide(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] == ends[1]:
        raise ValueError("give two different numbers")
    return min(ends), max(ends)
