"""Reading and writing whole files, with errors that name the file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from mplusgen.errors import InputError

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {error.strerror}.") from None


def read_text(path: PathLike) -> str:
    """The file's text, with each line ending in a line feed."""
    encodings = ["utf_8", "utf_16", "cp1252", "latin_1"]
    readings = from_bytes(read_bytes(path), cp_isolation=encodings, threshold=100, steps=1)
    match = min(readings, key=lambda each: encodings.index(each.encoding), default=None)
    text = str(match).removeprefix("\ufeff")
    if match is None or "\0" in text[:1000]:
        raise InputError(f"{Path(path).name} is not a text file.")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` only once it is whole."""
    target = Path(path)
    scratch = target.parent / f".{os.getpid()}.{target.name}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from None


def write_text(path: PathLike, text: str) -> Path:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return Path(path)


def refuse_overwriting(target: PathLike, inputs: Iterable[object]) -> None:
    """Stop before a result is written over a file that the command reads."""
    for each in inputs:
        if isinstance(each, str | os.PathLike) and _same(Path(each), Path(target)):
            raise InputError(
                f"{Path(target).name} is one of the inputs. Choose another name to write."
            )


def _same(a: Path, b: Path) -> bool:
    return a.exists() and b.exists() and a.samefile(b)
