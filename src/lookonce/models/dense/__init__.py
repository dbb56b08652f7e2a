"""Anchor-free detectors with three grids, which assign several cells to each object."""
