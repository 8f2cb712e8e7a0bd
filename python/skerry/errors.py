"""The exceptions that Skerry raises."""


class Error(RuntimeError):
    """The base of them all."""


class InputError(Error, ValueError):
    """The input or the options are at fault."""


class ConvergenceError(Error):
    """A solve or a chain did not converge."""
