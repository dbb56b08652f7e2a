"""Labels images with an open-vocabulary detector, from class names alone."""
