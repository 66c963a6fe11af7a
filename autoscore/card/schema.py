"""What the models of card, study and layout files share: immutability, limits and readable errors."""

import re
import tomllib
from collections.abc import Generator
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, ValidationError

from autoscore.card.errors import InputError, invalid_fields

MOST_BYTES = 5_000_000

Text = Annotated[str, StringConstraints(max_length=2000)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=500)]


def _not_empty(members: tuple[Any, ...]) -> tuple[Any, ...]:
    if not members:
        raise ValueError("list at least one")
    return members


# `min_length` would also complain of a list whose only member is faulty.
NOT_EMPTY = AfterValidator(_not_empty)


class Frozen(BaseModel):
    """An immutable record that refuses fields it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """Yield the fields, and not what a `cached_property` has stored beside them."""
        return (pair for pair in super().__iter__() if pair[0] in type(self).model_fields)

    def __copy__(self) -> Self:
        """Leave cached properties behind, since the copy may be about to change."""
        copied = super().__copy__()
        object.__setattr__(copied, "__dict__", dict(iter(self)))
        return copied

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy with some fields changed."""
        return parse(type(self), {**dict(self), **changes})


Record = TypeVar("Record", bound=BaseModel)


def parse(model: type[Record], fields: object, source: object = None) -> Record:
    """Check `fields` against `model`; an InputError names `source` and each faulty field."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid_fields(error, source) from None


def read_document(path: str | PathLike[str]) -> bytes:
    """Read a card, study or layout file, refusing one far larger than any real one."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB, the limit for a card or settings file.")
    return content


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    """Read a TOML file that a user may have edited."""
    content = read_document(path)
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a settings file.") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = content.split(b"\n")[int(place[1]) - 1].decode("utf-8-sig").strip()[:100] if place else ""
        raise InputError(
            f"{path} is not valid TOML: {error}." + (line and f" That line reads: {line}")
        ) from None
