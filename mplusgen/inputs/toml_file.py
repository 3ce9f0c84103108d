"""Reads a TOML file into a checked record, with messages that name the key at fault."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from mplusgen.errors import InputError
from mplusgen.inputs.files import read_text

Record = TypeVar("Record", bound=BaseModel)


def read_toml(path: Path, form: type[Record]) -> Record:
    try:
        return form.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. Text needs straight quotes, and a Windows "
            "path needs single quotes or forward slashes."
        ) from None
    except ValidationError as error:
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key, fault = str(first["loc"][0]), first["msg"]
    if first["type"] == "extra_forbidden":
        near = "".join(f" Is it {k!r}?" for k in get_close_matches(key, form.model_fields, 1))
        fault = f"is not a key.{near} The keys are {', '.join(form.model_fields)}"
    raise InputError(f"{path.name}: {key!r}: {fault}.")


def path_beside(path: Path, key: str, value: str) -> Path:
    """A file that a TOML file names, relative to its own folder."""
    if not value.isprintable():
        raise InputError(f"{path.name}: put the path of {key!r} in single quotes, or use /.")
    return path.parent / value.replace("\\", "/")
