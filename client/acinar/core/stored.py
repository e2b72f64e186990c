"""Reading a typed record from a user's file."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from acinar.core.errors import AcinarError, InputError

Stored = TypeVar("Stored", bound=BaseModel)


def read_record(kind: type[Stored], path: Path, error_kind: type[AcinarError] = InputError) -> Stored:
    """From TOML if the name says so, and otherwise from JSON."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        is_toml = path.suffix.lower() == ".toml"
        return kind.model_validate(tomllib.loads(text)) if is_toml else kind.model_validate_json(text)
    except ValidationError as error:
        raise error_kind(f"{path} is not valid: {describe(error)}.") from error
    except UnicodeDecodeError as error:
        raise error_kind(f"{path} is not UTF-8 text. Save it as that.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise error_kind(f"{path} cannot be read: {error}.") from error


def describe(error: ValidationError) -> str:
    plainer = {"string_pattern_mismatch": "it is empty, too long, or has characters or a form that are not allowed"}
    return "; ".join(
        f"{'.'.join(map(str, e['loc']))}: {plainer.get(e['type'], e['msg'])}".removeprefix(": ")
        for e in error.errors()[:5]
    )
