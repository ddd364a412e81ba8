"""Diagnostics, storage and plots of any posterior."""
