"""Speed and calibration, measured. Run each module from the root with ``python -m``."""
