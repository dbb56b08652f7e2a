"""Inference runtimes. To add one, implement `base.Runtime` in a module and register it in `factory.RUNTIMES`."""
