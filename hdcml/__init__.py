"""Cognitive map learners and schemas on hypervectors."""

import lazy_loader

# The public names stand in __init__.pyi. Each loads on first use, so `bind` does not wait for SciPy.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _load(name)
