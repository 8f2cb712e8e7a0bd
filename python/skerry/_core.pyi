from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

_Progress = Callable[[str, float], object] | None
_Outcome = tuple[str, dict[str, NDArray[Any]], list[str]]

class FieldRequest:
    d_ell: bool
    filter_method: str
    sample_method: str
    precision: str
    device: str
    tolerance: float
    samples: int
    save_every: int
    seed: int
    checkpoint_every: float
    bands: int
    null_tests: bool

SPECTRUM_SAMPLES: int

def version() -> str: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...
def field_simulate(request: FieldRequest, threads: int, progress: _Progress) -> _Outcome: ...
def field_filter(request: FieldRequest, threads: int, progress: _Progress) -> _Outcome: ...
def field_spectrum(request: FieldRequest, threads: int, progress: _Progress) -> _Outcome: ...
def lens_map(request: FieldRequest, threads: int, progress: _Progress) -> _Outcome: ...
def field_sample(request: FieldRequest, threads: int, progress: _Progress) -> _Outcome: ...
