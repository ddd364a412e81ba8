"""Kernels, moves and the driver. Nothing here knows any geology."""
