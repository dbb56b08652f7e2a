"""A constant-velocity Kalman filter for one box, with a variable time step.

The center's x and y move independently, with the same noise relative to the box's size, so they share one 2x2
covariance of position and velocity. The size has no velocity, and is smoothed with the position's gain. The arithmetic
is on Python floats, which at this size is several times faster than NumPy.
"""

import math
from collections.abc import Sequence

STEPS_PER_SECOND = 30
# Standard deviations, as fractions of the box's size.
MEASUREMENT_NOISE = 1 / 10
POSITION_NOISE = 1 / 40  # per step
VELOCITY_NOISE = 1 / 300  # per step
INITIAL_VELOCITY_NOISE = 1 / 16


class KalmanFilter:
    """Estimates the motion of an object from its first `box` on. Boxes are (x0, y0, x1, y1), in pixels."""

    def __init__(self, box: Sequence[float]) -> None:
        x0, y0, x1, y1 = box
        self._x = (x0 + x1) / 2
        self._y = (y0 + y1) / 2
        self._width = x1 - x0
        self._height = y1 - y0
        self._velocity_x = 0.0
        self._velocity_y = 0.0
        self._position_variance = (2 * MEASUREMENT_NOISE) ** 2
        self._covariance = 0.0
        self._velocity_variance = INITIAL_VELOCITY_NOISE**2

    @property
    def box(self) -> tuple[float, float, float, float]:
        """The estimated box."""
        half_width = self._width / 2
        half_height = self._height / 2
        return self._x - half_width, self._y - half_height, self._x + half_width, self._y + half_height

    @property
    def position_deviation(self) -> float:
        """The standard deviation of the center, as a fraction of the box's size."""
        return math.sqrt(self._position_variance)

    def predict(self, elapsed_seconds: float) -> None:
        """Advance the estimate in time."""
        steps = elapsed_seconds * STEPS_PER_SECOND
        self._x += steps * self._velocity_x
        self._y += steps * self._velocity_y
        covariance_increment = steps * self._velocity_variance
        self._position_variance += steps * (2 * self._covariance + covariance_increment + POSITION_NOISE**2)
        self._covariance += covariance_increment
        self._velocity_variance += steps * VELOCITY_NOISE**2

    def correct(self, box: Sequence[float]) -> None:
        """Update the estimate with a measured box."""
        x0, y0, x1, y1 = box
        innovation_x = (x0 + x1) / 2 - self._x
        innovation_y = (y0 + y1) / 2 - self._y
        innovation_variance = self._position_variance + MEASUREMENT_NOISE**2
        position_gain = self._position_variance / innovation_variance
        velocity_gain = self._covariance / innovation_variance
        self._x += position_gain * innovation_x
        self._y += position_gain * innovation_y
        self._width += position_gain * (x1 - x0 - self._width)
        self._height += position_gain * (y1 - y0 - self._height)
        self._velocity_x += velocity_gain * innovation_x
        self._velocity_y += velocity_gain * innovation_y
        self._velocity_variance -= velocity_gain * self._covariance
        self._position_variance *= 1 - position_gain
        self._covariance *= 1 - position_gain

    def scale(self, scale_x: float, scale_y: float) -> None:
        """Convert the estimate to the coordinates of a resized frame."""
        self._x *= scale_x
        self._y *= scale_y
        self._width *= scale_x
        self._height *= scale_y
        self._velocity_x *= scale_x
        self._velocity_y *= scale_y
