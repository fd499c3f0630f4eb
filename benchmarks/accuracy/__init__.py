"""The defaults beside other smoothers, on simulated and on real curves."""
