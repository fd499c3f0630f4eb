"""A quick first look at the data, which sets what the experts share: their tree and noise."""
