"""Converts networks to ONNX files, in float32 or int8."""
