"""The waves of each step, and the depth and distance to which they move sediment."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

GRAVITY = 9.81
# pyBarSim's value. With the true one, the wave base falls in another cell now and then.
PI = 3.1428
HALVINGS, DEEPEST = 50, 1000.0


class Weather(NamedTuple):
    """By step: the wave height and the wave base in metres, and a factor on travel distances."""

    height: Float[np.ndarray, " step"]
    base: Float[np.ndarray, " step"]
    reach: Float[np.ndarray, " step"]


def travel(size: Float[np.ndarray, "*grain"] | float) -> Float[np.ndarray, "*grain"]:
    """The distance in metres over which a load of grains of this size, in µm, falls by e."""
    return 110 + 590 * (125 / np.asarray(size)) ** 2.5


def threshold_speed(size: float, period: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
    """The orbital speed in m/s that moves grains of this size in µm, after le Roux (2001)."""
    grain = size / 1000 * 1.962e7 ** (1 / 3)
    if grain < 1.2538:
        settling = 0.2354 * grain**2
    elif grain < 2.9074:
        settling = (0.208 * grain - 0.0652) ** 1.5
    elif grain < 22.9866:
        settling = 0.2636 * grain - 0.37
    elif grain < 134.9215:
        settling = (0.8255 * grain - 5.4) ** (2 / 3)
    else:
        settling = (2.531 * grain + 160) ** 0.5
    drag = 0.1962 * 0.0246 * settling**-0.55 * size * np.sqrt(100 * period)
    return (-0.01 * drag**2 + 1.3416 * drag - 0.6485) / 100


def wave_base(
    height: Float[np.ndarray, "*n"], period: Float[np.ndarray, "*n"], size: float
) -> Float[np.ndarray, "*n"]:
    """The depth at which the waves just move grains of this size."""
    deep_length, threshold = GRAVITY * period**2 / (2 * PI), threshold_speed(size, period)
    depth, change = np.full(np.shape(height), DEEPEST / 2), DEEPEST / 2
    for _ in range(HALVINGS):
        length = deep_length * np.sqrt(np.tanh(2 * PI * depth / deep_length))
        speed = PI * height / (period * np.sinh(2 * PI * depth / length))
        depth += np.where(speed > threshold, 1, -1) * (change := change / 2)
    return depth


@lru_cache(maxsize=16)
def weather(steps: int, seed: int | None, fair: float, storm: float, finest: float) -> Weather:
    """Fair weather alone if ``seed`` is None. Otherwise every second step is a storm."""
    height, period, reach = np.full(steps, fair), np.full(steps, 5.0), np.ones(steps)
    if seed is not None:
        # This generator gives the storms that pyBarSim has for the same seed.
        first, second = np.random.RandomState(seed).random_sample((steps, 2)).T
        stormy = np.arange(steps) % 2 == 1
        height = np.where(stormy, storm, fair) + 2 * first
        period = np.where(stormy, 4, 2.5) + second / 2
        reach = np.where(stormy, height / 4, 1)
    return Weather(height, wave_base(height, period, finest), reach)
