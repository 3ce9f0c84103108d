"""The TOML spec: reading it, and writing one."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, StrictBool, ValidationError

from mplusgen.errors import InputError
from mplusgen.inputs.cells import suggestion
from mplusgen.inputs.files import PathLike, read_text, write_text
from mplusgen.inputs.spec import Spec

Setting = StrictBool | str | int | float | list[str | int | float]
_SPELLINGS = {"rule": "model", "max-order": "max_order"}


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    q: str | None = None
    data: str | None = None
    rule: str | None = Field(None, validation_alias=AliasChoices("model", "rule"))
    items: dict[str, str] = {}
    max_order: int | None = Field(None, validation_alias=AliasChoices("max_order", "max-order"))
    hierarchy: str | list[str | list[str]] = []
    monotone: bool = True
    structure: str = "saturated"
    id: str | None = None
    missing: Setting | None = None
    weight: str | None = None
    frequency: str | None = None
    cluster: str | None = None
    title: str | None = None
    mplus: dict[str, dict[str, Setting] | list[str]] = {}


def read_spec(path: PathLike) -> Spec:
    """A spec states the whole model, so what it leaves out takes its default."""
    path = Path(path)
    try:
        values = _File.model_validate(tomllib.loads(read_text(path))).model_dump()
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. Text needs straight quotes and plain spaces, "
            "and a Windows path needs single quotes or forward slashes."
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        key, keys = str(first["loc"][0]), [k.replace("rule", "model") for k in _File.model_fields]
        fault = f"has the value {first['input']!r:.60}. {first['msg']}."
        if first["type"] == "extra_forbidden":
            near = suggestion(key, keys)
            fault = f"is not a key.{near} The keys are {', '.join(keys)}."
            if key in _SPELLINGS:
                fault = f"says the same as {_SPELLINGS[key]!r}. Keep one."
        raise InputError(f"{path.name}: {key!r} {fault}") from None
    except ValueError:
        raise InputError(f"{path.name} holds a number with too many digits.") from None
    for key in ("q", "data"):
        if values[key] is not None:
            if not values[key].isprintable():
                raise InputError(
                    f"{path.name}: put the path of {key!r} in single quotes, or use /."
                )
            values[key] = path.parent / values[key].replace("\\", "/")
    values["rule"] = values["rule"] or "lcdm"
    return Spec(**values, file=path)


def write_spec(spec: Spec, path: PathLike, comment: str = "") -> Path:
    return write_text(path, spec_text(spec, path, comment))


def spec_text(spec: Spec, path: PathLike, comment: str = "") -> str:
    """What `spec` states, with its files named relative to `path`."""

    def toml(value: Any) -> str:
        if isinstance(value, os.PathLike):
            try:
                value = Path(
                    os.path.relpath(Path(value).resolve(), Path(path).resolve().parent)
                ).as_posix()
            except ValueError:  # on another drive
                value = Path(value).resolve().as_posix()
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    lines = [f"# {line}" for line in comment.splitlines()]
    for key in _File.model_fields:
        value = getattr(spec, key)
        if key not in ("items", "mplus") and value not in (None, []):
            lines.append(f"{'model' if key == 'rule' else key} = {toml(value)}")
    lines += ["", "[items]", *(f"{toml(item)} = {toml(rule)}" for item, rule in spec.items.items())]
    return "\n".join(lines) + "\n"
