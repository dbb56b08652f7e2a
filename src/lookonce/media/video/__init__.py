"""Video files, network streams and cameras. Only `source`, `reader` and `writer` can be imported without PyAV."""
