"""One module per annotation format, and their registry."""
