"""Printing figures for people or for scripts."""

import json
from collections.abc import Iterator, Mapping
from typing import Any


def show(answer: Mapping[str, Any], as_json: bool) -> None:
    print(json.dumps({"format_version": 1, **answer}, allow_nan=False) if as_json else "\n".join(_lines(answer)))


def _lines(answer: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in answer.items():
        if name.endswith("_ci") or name == "curves":
            continue
        intervals = answer.get(f"{name}_ci")
        if isinstance(value, dict):
            yield f"{indent}{name}"
            yield from _lines(value | {f"{key}_ci": ends for key, ends in (intervals or {}).items()}, indent + "  ")
        elif name == "confusion":
            yield "confusion (rows: reference 0 to 5; columns: prediction)"
            yield from ("".join(f"{count:7}" for count in row) for row in value)
        elif name == "pairs":
            yield from _lines({f"pair {number}": pair for number, pair in enumerate(value, 1)})
        else:
            yield f"{indent + name:<23} {estimate_text(value, intervals) if f'{name}_ci' in answer else _text(value)}"


def estimate_text(value: float | None, interval: tuple[float, float] | None) -> str:
    return _text(value) if value is None else f"{_text(value)}  (95% interval {_text(interval)})"


def _text(value: object) -> str:
    if isinstance(value, tuple | list):
        return (" to " if isinstance(value, tuple) else ", ").join(map(_text, value))
    return "undefined" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
