"""Fits with several inputs: their metric, their cells, and the windows that they predict from."""
