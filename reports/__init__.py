"""The studies that rebuild the thesis's tables and figures. Run ``python -m reports``."""
