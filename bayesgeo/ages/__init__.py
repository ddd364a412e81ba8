"""Mixtures of grain ages: how many components a sample holds, what they are, and whose they are."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
