"""The choices that all assays share, and the engine that they lead to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acinar.core.errors import UsageError
from acinar.core.parallel import core_count
from acinar.core.result import Precision
from acinar.inference.embedded import EmbeddedEngine
from acinar.inference.engine import Device, Engine
from acinar.inference.model import Model


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """None leaves a choice to the slide, the model's manifest or the machine."""

    mpp: float | None = None
    model: str | Path | None = None
    precision: Precision | None = None
    threads: int | None = None
    device: Device = "auto"
    triton: Sequence[str] | None = None  # HOST:PORT of each server; with none, the model runs in this process
    triton_ca: Path | None = None  # switches TLS on
    triton_cert: Path | None = None
    triton_key: Path | None = None
    triton_deadline_s: float | None = None
    raise_engine_errors: bool = False  # for callers that will try again; otherwise the slide is refused

    @property
    def cpu_threads(self) -> int:
        return self.threads or core_count()


def open_engine(model: Model, settings: RunSettings) -> Engine:
    if not settings.triton:
        return EmbeddedEngine(model, settings.precision, settings.threads, settings.device)
    if settings.device != "auto":
        raise UsageError("With --triton the servers choose the device. Leave out --device.")
    from acinar.inference.triton.access import Access  # gRPC is slow to import
    from acinar.inference.triton.engine import TritonEngine

    access = Access.checked(
        settings.triton, settings.triton_ca, settings.triton_cert, settings.triton_key, settings.triton_deadline_s
    )
    return TritonEngine(model, access, settings.precision, settings.threads)
