"""Darknet's YOLOv1 config and weight files."""
