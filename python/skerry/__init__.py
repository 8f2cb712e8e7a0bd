"""Fast scientific inference on ordinary hardware."""

from skerry import _core, field, genome, lens, radio, regress
from skerry._core import instruction_sets, use_instruction_set
from skerry.errors import ConvergenceError, Error, InputError

__version__: str = _core.version()

__all__ = [
    "ConvergenceError",
    "Error",
    "InputError",
    "__version__",
    "field",
    "genome",
    "instruction_sets",
    "lens",
    "radio",
    "regress",
    "use_instruction_set",
]
