"""Multi-object tracking: assigns each object one id across the frames of a sequence."""
