"""Change points in logs and time series: how many there are, where, and the curves between them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
