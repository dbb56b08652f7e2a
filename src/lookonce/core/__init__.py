"""Detections, box operations, NMS, model metadata, errors and the utilities that every other package uses."""
