"""Destinations for the results of a stream: files, a dataset, a window and the terminal."""
