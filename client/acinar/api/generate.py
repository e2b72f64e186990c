"""Writes the stubs in generated/. Needs grpcio-tools."""

import subprocess
import sys
from pathlib import Path

_HERE = Path(__file__).parent


def generate(root: Path) -> None:
    """Into `root`/acinar/api/generated. The .proto is mapped to that path, so that the stubs' imports are right."""
    outputs = [f"--{kind}_out={root}" for kind in ("python", "pyi", "grpc_python")]
    source = [f"-Iacinar/api/generated={_HERE}", "acinar/api/generated/grading.proto"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *outputs, *source], check=True)


if __name__ == "__main__":
    generate(_HERE.parents[1])
