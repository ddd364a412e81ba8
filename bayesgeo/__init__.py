"""Bayesian inference for Earth science, above all where the number of unknowns is unknown."""

import lazy_loader

# Names are listed in __init__.pyi and imported on first use, so that the command line can
# refuse bad input without waiting for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
