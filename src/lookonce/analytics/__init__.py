"""Video analytics on tracked results: object counts, line crossings and zone visits."""
