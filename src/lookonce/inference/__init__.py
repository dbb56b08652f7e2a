"""Inference: the Detector, its pipeline, post-processing, tiling and the runtimes."""
