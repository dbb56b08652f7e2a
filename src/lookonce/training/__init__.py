"""Training of detectors and pretraining of classifiers. Most modules here require torch."""
