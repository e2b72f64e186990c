"""What runs a model."""

from contextlib import AbstractContextManager
from typing import Literal, Protocol

from acinar.core.arrays import Floats, Rgb
from acinar.core.result import EngineRecord

Device = Literal["auto", "cpu", "gpu", "cuda", "tensorrt"]


class Run(Protocol):
    """One model version at one precision, fixed for a whole slide."""

    @property
    def record(self) -> EngineRecord: ...

    def infer(self, pixels: Rgb) -> Floats:
        """The graph's output for uint8 [n, y, x, 3]. Blocks, and may be called from several threads at once."""


class Engine(Protocol):
    @property
    def threads(self) -> int:
        """How many blocks to have under way at once."""

    def for_slide(self) -> AbstractContextManager[Run]: ...

    def close(self) -> None: ...
