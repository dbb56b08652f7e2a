"""Sampling, decoding, augmentation and batching of training images."""
