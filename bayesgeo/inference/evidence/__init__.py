"""Estimates of the evidence, and the comparison of models by it."""
