"""Random augmentation parameters for a batch, and their effect on boxes and, with OpenCV, on pixels.

An output image has four tiles, in row-major order, which meet at its split point. Each shows one source image.
Without mosaic the split point is the bottom right corner, so the first tile covers the whole output.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from lookonce.core.boxes import compute_area
from lookonce.training.recipe import Recipe

PADDING_VALUE = 114
MIN_VISIBLE_FRACTION = 0.2  # of a box's area
MIN_BOX_SIZE = 1.0  # pixels
TILE_COUNT = 4
TILE_POSITIONS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])  # (column, row)


@dataclass(frozen=True)
class AugmentationParameters:
    """The transforms of N output images. In a tile, the source fraction u maps to origin + u * extent."""

    size: int  # the output side, in pixels
    split_points: np.ndarray  # (N, 2) int (x, y), in output pixels
    origins: np.ndarray  # (N, 4, 2) in output pixels
    extents: np.ndarray  # (N, 4, 2) in output pixels; a negative width is a horizontal flip
    color_matrices: np.ndarray  # (N, 3, 4) affine transforms of pixel values in 0..255
    is_hsv: bool = False  # whether `color_matrices` apply to HSV instead of RGB

    def compute_tile_bounds(self) -> np.ndarray:
        """Return (N, 4, 4) int, each tile as (x0, y0, x1, y1) in output pixels. An unused tile has no area."""
        split_points = self.split_points[:, None]
        return np.concatenate([split_points * TILE_POSITIONS, np.where(TILE_POSITIONS, self.size, split_points)], 2)


def sample_parameters(
    recipe: Recipe, progress: float, image_count: int, size: int, rng: np.random.Generator
) -> AugmentationParameters:
    """Sample the mosaic, scale, translation, flip and color of `image_count` outputs of `size` pixels."""
    if recipe.paper_augmentation:
        return _sample_paper_parameters(image_count, size, rng)
    is_mosaic = rng.random((image_count, 1)) < recipe.get_mosaic_probability(progress)
    log_scales = rng.uniform(np.where(is_mosaic, -0.8, -0.4), np.where(is_mosaic, 0.35, 0.45))
    log_aspects = rng.uniform(-0.2, 0.2, (image_count, 1)) * (1, -1)
    extents = np.exp((log_scales + log_aspects) * recipe.scale_strength)  # (N, 2) in fractions of the output
    offsets = rng.uniform(-1, 1, (image_count, 2))

    mosaic_split_points = np.round((0.5 + 0.45 * offsets * extents).clip(0.1, 0.9) * size)
    mosaic_origins = mosaic_split_points[:, None] / size - extents[:, None] * (1 - TILE_POSITIONS)
    single_origins = (1 - extents) / 2 + offsets * (np.abs(extents - 1) / 2 + 0.05 * recipe.scale_strength)
    origins = np.where(is_mosaic[:, None], mosaic_origins, single_origins[:, None])

    is_flipped = np.zeros((image_count, TILE_COUNT, 2), bool)
    is_flipped[..., 0] = rng.random((image_count, TILE_COUNT)) < recipe.flip_probability
    return AugmentationParameters(
        size=size,
        split_points=np.where(is_mosaic, mosaic_split_points, size).astype(int),
        origins=(origins + is_flipped * extents[:, None]) * size,
        extents=np.where(is_flipped, -1, 1) * extents[:, None] * size,
        color_matrices=_sample_color_matrices(image_count, recipe.color_strength, rng),
    )


def _sample_color_matrices(image_count: int, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Saturation, contrast, brightness and tint are affine, so one (3, 4) matrix applies all four."""

    def sample_factors(max_deviation: float, channel_count: int = 1) -> np.ndarray:
        return 1 + strength * rng.uniform(-max_deviation, max_deviation, (image_count, channel_count, 1))

    saturation = sample_factors(0.7)
    contrast = sample_factors(0.3)
    gain = sample_factors(0.35) * sample_factors(0.07, channel_count=3)
    channel_mixing = saturation * np.eye(3) + (1 - saturation) / 3
    offsets = np.repeat(PADDING_VALUE * (1 - contrast), 3, axis=1)
    return gain * np.concatenate([contrast * channel_mixing, offsets], 2)


def _sample_paper_parameters(image_count: int, size: int, rng: np.random.Generator) -> AugmentationParameters:
    """Section 2.2 of the paper: scale and translate by up to 20%; saturation and exposure by up to 1.5x in HSV."""
    extents = np.tile(rng.uniform(0.8, 1.2, (image_count, 1, 1)), (1, TILE_COUNT, 2))
    origins = (1 - extents) / 2 + rng.uniform(-0.2, 0.2, (image_count, 1, 2))
    gains = 1.5 ** (rng.uniform(-1, 1, (image_count, 3, 1)) * [[0], [1], [1]])
    split_points = np.full((image_count, 2), size)
    return AugmentationParameters(size, split_points, origins * size, extents * size, gains * np.eye(3, 4), is_hsv=True)


def transform_boxes(
    boxes: np.ndarray, tile_indices: np.ndarray, parameters: AugmentationParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Map boxes from their source images to the output, and clip them to their tiles.

    Args:
        boxes: (n, 4) as (x0, y0, x1, y1), in fractions of the source image.
        tile_indices: (n,) the tile of each box, as 4 * output index + tile index.
        parameters: The batch's transforms.

    Returns:
        Boxes (n, 4) in output pixels, and (n,) whether enough of each is visible to train on.
    """
    origins = parameters.origins.reshape(-1, 2)[tile_indices]
    extents = parameters.extents.reshape(-1, 2)[tile_indices]
    bounds = parameters.compute_tile_bounds().reshape(-1, 4)[tile_indices]
    first_corners = origins + boxes[:, :2] * extents
    second_corners = origins + boxes[:, 2:] * extents
    full_boxes = np.hstack([np.minimum(first_corners, second_corners), np.maximum(first_corners, second_corners)])
    clipped_boxes = full_boxes.clip(bounds[:, [0, 1, 0, 1]], bounds[:, [2, 3, 2, 3]])
    is_visible = compute_area(clipped_boxes) > MIN_VISIBLE_FRACTION * compute_area(full_boxes)
    is_large_enough = (clipped_boxes[:, 2:] - clipped_boxes[:, :2] >= MIN_BOX_SIZE).all(1)
    return clipped_boxes, is_visible & is_large_enough


def render_image(
    sources: Mapping[int, np.ndarray], parameters: AugmentationParameters, index: int, bounds: np.ndarray
) -> np.ndarray:
    """Return output `index` of a batch, as (size, size, 3) uint8 RGB.

    Args:
        sources: The (H, W, 3) uint8 RGB source of each used tile, by tile index.
        parameters: The batch's transforms.
        index: The output's index in the batch.
        bounds: (4, 4) the output's tile bounds.
    """
    canvas = np.empty((parameters.size, parameters.size, 3), np.uint8)
    for tile_index, source in sources.items():
        x0, y0, x1, y1 = bounds[tile_index]
        scale = parameters.extents[index, tile_index] / source.shape[1::-1]
        # OpenCV's coordinates refer to pixel centers.
        shift = parameters.origins[index, tile_index] - (x0, y0) + (scale - 1) / 2
        matrix = np.column_stack([np.diag(scale), shift])
        canvas[y0:y1, x0:x1] = cv2.warpAffine(source, matrix, (x1 - x0, y1 - y0), borderValue=(PADDING_VALUE,) * 3)
    if parameters.is_hsv:
        hsv = cv2.transform(cv2.cvtColor(canvas, cv2.COLOR_RGB2HSV), parameters.color_matrices[index])
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
    return cv2.transform(canvas, parameters.color_matrices[index])
