"""The error and the warning that hbgp raises."""


class InputError(ValueError):
    """Bad input. The message names the argument, the rows and the remedy."""


class ConvergenceWarning(UserWarning):
    """An expert still failed a check after its last retry."""
