"""Likelihoods for correlated, heavy-tailed and poorly known noise."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, Int
from numpyro.distributions import constraints

from bayesgeo.parts.variable_plate import ModelError

# By default a stated error is right to within a factor of ten, with probability 0.95.
LOG_SCALE_SPREAD = float(np.log(10) / 2)


class Covariance(NamedTuple):
    """A known covariance, ``root @ root.T``, as ``covariance`` factorises it."""

    root: Float[np.ndarray, "datum datum"]
    inverse_root: Float[np.ndarray, "datum datum"]
    log_determinant: Float[np.ndarray, ""]

    @property
    def size(self) -> int:
        return len(self.root)

    def whiten(self, noise: Float[Array, "... datum"]) -> Float[Array, "... datum"]:
        return jnp.inner(noise, self.inverse_root)

    def colour(self, white: Float[Array, "... datum"]) -> Float[Array, "... datum"]:
        return jnp.inner(white, self.root)


def covariance(matrix: Float[ArrayLike, "datum datum"]) -> Covariance:
    """Check and factorise a known covariance matrix. Call it once, outside the model."""
    given = np.asarray(matrix, float)
    if given.ndim != 2 or len(given) != len(given.T) or not given.size:
        raise ModelError(f"A covariance matrix must be square; got shape {given.shape}.")
    if not (np.isfinite(given).all() and (np.diag(given) > 0).all()):
        raise ModelError("A covariance matrix must be finite, with positive variances.")
    # Working on the correlations keeps the checks and the root free of each datum's units.
    deviation = np.sqrt(np.diag(given))
    correlation = given / deviation / deviation[:, None]
    if len(unequal := np.argwhere(np.abs(correlation - correlation.T) > 1e-6)):
        row, column = unequal[0]
        raise ModelError(
            f"A covariance matrix must be symmetric, but [{row}, {column}] is {given[row, column]} "
            f"and [{column}, {row}] is {given[column, row]}. Give both triangles."
        )
    eigenvalues, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    if eigenvalues[0] <= len(given) * np.finfo(float).eps * eigenvalues[-1]:
        raise ModelError(
            "A covariance matrix must be positive definite, but its correlations have the "
            f"eigenvalue {eigenvalues[0]:.3g}. Remove repeated data, or add to the diagonal."
        )
    # Unlike Cholesky's, the symmetric root gives heavy tails that ignore the order of the data.
    return Covariance(
        deviation[:, None] * (vectors * np.sqrt(eigenvalues)) @ vectors.T,
        (vectors / np.sqrt(eigenvalues)) @ vectors.T / deviation,
        np.asarray(np.log(eigenvalues).sum() + 2 * np.log(deviation).sum()),
    )


class ExponentialCorrelation(NamedTuple):
    """Taken in ``order``, each datum is ``kept`` times the last plus ``fresh`` times new noise."""

    order: Int[Array, " datum"]
    kept: Float[Array, " datum"]
    fresh: Float[Array, " datum"]

    @classmethod
    def of(cls, order: Any, decay: Float[Array, " datum-1"]) -> "ExponentialCorrelation":
        """From the gaps between the data, in correlation lengths."""
        terms = jnp.exp(-decay), jnp.sqrt(-jnp.expm1(-2 * decay))
        kept, fresh = jax.lax.optimization_barrier(terms)
        return cls(order, jnp.hstack([0, kept]), jnp.hstack([1, fresh]))

    @property
    def size(self) -> int:
        return len(self.order)

    @property
    def log_determinant(self) -> Float[Array, ""]:
        return 2 * jnp.log(self.fresh).sum()

    def whiten(self, noise: Float[Array, "... datum"]) -> Float[Array, "... datum"]:
        ordered = noise[..., self.order]
        return (ordered - self.kept * jnp.roll(ordered, 1, -1)) / self.fresh

    def colour(self, white: Float[Array, "... datum"]) -> Float[Array, "... datum"]:
        def step(last: Array, terms: tuple[Array, Array]) -> tuple[Array, Array]:
            return (terms[0] * last + terms[1],) * 2

        new = jnp.moveaxis(self.fresh * white, -1, 0)
        _, ordered = jax.lax.scan(step, jnp.zeros_like(new[0]), (self.kept, new))
        return jnp.moveaxis(ordered[jnp.argsort(self.order)], 0, -1)


def exponential_correlation(
    position: Float[ArrayLike, " datum"], length: Float[ArrayLike, ""]
) -> ExponentialCorrelation:
    """The correlation ``exp(-distance / length)`` of distinct positions on a line, in any order."""
    if np.ndim(position) != 1 or np.ndim(length):
        raise ModelError(
            "An exponential correlation needs one-dimensional positions and one length; got "
            f"shapes {np.shape(position)} and {np.shape(length)}."
        )
    order: Any
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(position)):
        traced = jnp.asarray(position)
        # A sort costs more than the rest of the likelihood, so skip it where it changes nothing.
        rising = (jnp.diff(traced) > 0).all()
        order = jax.lax.cond(rising, lambda: jnp.arange(len(traced)), lambda: jnp.argsort(traced))
        gap: Any = jnp.diff(traced[order])
    else:
        order = np.argsort(known := np.asarray(position, float))
        if not (np.isfinite(known).all() and ((gap := np.diff(known[order])) > 0).all()):
            raise ModelError("Positions must be finite and distinct. Average data that share one.")
    return ExponentialCorrelation.of(order, jnp.asarray(gap) / length)


class CorrelatedNoise(dist.Distribution):
    """``loc + scale * noise``, where the noise has the given ``covariance``.

    ``scale`` is one number, or one for each datum. With ``df``, each whitened residual has its
    own Student t tail, or with ``joint_tails`` the whole vector is multivariate t.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"scale": constraints.positive}
    support = constraints.real_vector
    pytree_data_fields = ("loc", "factors", "scale", "df")
    pytree_aux_fields = ("joint_tails",)

    def __init__(
        self,
        loc: Float[ArrayLike, "... #datum"],
        covariance: Covariance | ExponentialCorrelation,
        scale: Float[ArrayLike, "... #datum"] = 1.0,
        *,
        df: Float[ArrayLike, ""] | None = None,
        joint_tails: bool = False,
    ) -> None:
        if not isinstance(covariance, Covariance | ExponentialCorrelation):
            raise ModelError(
                "covariance must come from bg.exponential_correlation, or from "
                f"bg.covariance(matrix) outside the model; got {type(covariance).__name__}."
            )
        if (df is None and joint_tails) or (df is not None and np.ndim(df)):
            raise ModelError("Heavy tails need df, the degrees of freedom, as one number.")
        self.loc, self.scale = jnp.asarray(loc), jnp.asarray(scale)
        self.factors, self.df, self.joint_tails = covariance, df, joint_tails
        shape = np.broadcast_shapes(self.loc.shape, self.scale.shape)
        if shape and shape[-1] != covariance.size:
            raise ModelError(f"The covariance is of {covariance.size} data; got shape {shape}.")
        super().__init__(shape[:-1], (covariance.size,))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Float[Array, "... datum"]:
        shape = self.shape(sample_shape)
        normal_key, tail_key = jax.random.split(key)
        white = jax.random.normal(normal_key, shape)
        if self.df is not None:
            tails = (*shape[:-1], 1) if self.joint_tails else shape
            white *= jnp.sqrt(self.df / jax.random.chisquare(tail_key, self.df, tails))
        return self.loc + self.scale * self.factors.colour(white)

    def log_prob(self, value: Any, intermediates: Any = None) -> Float[Array, "..."]:
        size, df = self.factors.size, self.df
        if np.shape(value)[-1:] != (size,):
            raise ModelError(f"The covariance is of {size} data; got shape {np.shape(value)}.")
        white = self.factors.whiten((jnp.asarray(value) - self.loc) / self.scale)
        if df is None:
            density = dist.Normal().log_prob(white).sum(-1)
        elif self.joint_tails:
            density = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * jnp.log(df * np.pi)
            density -= (df + size) / 2 * jnp.log1p((white**2).sum(-1) / df)
        else:
            density = dist.StudentT(df).log_prob(white).sum(-1)
        log_scale = size * jnp.log(jnp.atleast_1d(self.scale)).mean(-1)
        return density - log_scale - self.factors.log_determinant / 2


def observe(
    name: str,
    prediction: Float[ArrayLike, "..."],
    obs: Float[ArrayLike, "..."] | None = None,
    *,
    error: Float[ArrayLike, "..."] | None = None,
    covariance: Covariance | ExponentialCorrelation | None = None,
    df: Float[ArrayLike, ""] | None = None,
    prior: dist.Distribution | None = None,
    additive: bool = False,
) -> Float[Array, "..."]:
    """Observe one type of data as the site ``name``, and infer its noise as ``{name}_scale``.

    Args:
        error: Known errors (1σ) or a rough guess, which the scale multiplies.
        covariance: From ``bg.covariance`` or ``bg.exponential_correlation``.
        df: Gives each datum, or each whitened residual, a Student t tail.
        prior: The scale's. By default log-normal, within a factor of ten of the stated errors.
        additive: The scale is further noise in the data's units, added to ``error`` in quadrature.
    """
    if error is None and prior is None and not isinstance(covariance, Covariance):
        raise ModelError(
            f"The noise of {name!r} needs a size in the data's units. Give error=, for which a "
            "rough guess will do, or prior=."
        )
    if additive and (error is None or covariance is not None):
        raise ModelError(f"Additive noise on {name!r} needs error=, and cannot have covariance=.")
    centre, stated = jnp.asarray(prediction), jnp.asarray(1.0 if error is None else error)
    shapes = centre.shape, stated.shape
    observed = np.broadcast_shapes(*shapes) if obs is None else np.shape(obs)
    # A column against a row would broadcast, and count every datum many times over.
    if any(shape != observed[len(observed) - len(shape) :] for shape in shapes):
        raise ModelError(
            f"The data of {name!r} have shape {observed}, but the prediction has {shapes[0]} "
            f"and the errors {shapes[1]}. Give one number, or one for each datum."
        )
    if prior is None:
        typical = jnp.sqrt(jnp.mean(stated**2.0)) if additive else 1.0
        prior = dist.LogNormal(jnp.log(typical), LOG_SCALE_SPREAD)
    scale = numpyro.sample(f"{name}_scale", prior)
    spread = jnp.hypot(scale, stated) if additive else scale * stated
    if covariance is not None:
        law = CorrelatedNoise(centre, covariance, spread, df=df)
    else:
        law = dist.Normal(centre, spread) if df is None else dist.StudentT(df, centre, spread)
    return numpyro.sample(name, law, obs=obs)
