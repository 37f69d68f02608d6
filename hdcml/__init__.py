"""Cognitive map learners and schemas on hypervectors."""

import lazy_loader

# The public names stand in __init__.pyi. Each loads on first use, so `bind` does not wait for SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
