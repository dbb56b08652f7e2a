"""The command-line interface. Commands import the library inside their handlers, to keep the start-up time low."""
