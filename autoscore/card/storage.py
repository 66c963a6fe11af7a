"""The card file: readable JSON with a format version."""

import json
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import Any

from pydantic import BaseModel

from autoscore.card.errors import InputError, listing
from autoscore.card.schema import Record, parse, read_document

FORMAT_VERSION = 2
MOST_DEPTH = 20
_WIDTH = 110


def to_json(card: BaseModel) -> str:
    return _lay_out(card.model_dump(mode="json"), "") + "\n"


def _lay_out(value: Any, indent: str) -> str:
    """Write JSON with whatever fits on one line, so that cut-offs read as a row."""
    line = json.dumps(value, ensure_ascii=False)
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    nested = isinstance(value, dict) or any(isinstance(member, dict | list) for member in members)
    if not nested or len(indent + line) <= _WIDTH - 20:
        return line
    inner = indent + "  "
    keys = [f"{json.dumps(key, ensure_ascii=False)}: " if isinstance(value, dict) else "" for key in value]
    body = ",\n".join(inner + key + _lay_out(each, inner) for key, each in zip(keys, members, strict=True))
    return f"{line[0]}\n{body}\n{indent}{line[-1]}"


def save(card: BaseModel, path: str | PathLike[str]) -> None:
    target = Path(path)
    if target.exists() and not (target.is_file() and target.stat().st_size == 0):
        try:
            parse(type(card), _read_fields(target))
        except InputError:
            raise InputError(f"{path} exists and is not a card. Choose another name, or move it.") from None
    draft = target.with_name(f".{target.name}.{token_hex(4)}")
    try:
        draft.write_bytes(to_json(card).encode())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft.exists():
            draft.unlink()


def load(model: type[Record], path: str | PathLike[str]) -> Record:
    fields = _read_fields(path)
    card = parse(model, fields, path)
    measurements = [item for item in fields["items"] if "cuts" in item and not {"ratio", "count"} & set(item)]
    measurements += [each for each in fields.get("inputs", ()) if "levels" not in each]
    if unbounded := [each["variable"] for each in measurements if "accepted" not in each]:
        raise InputError(
            f"{path}: `accepted` is not stated for {listing(unbounded)}, so -999 or a value in another unit would "
            'be scored. Give each its lowest and highest possible value, as in "accepted": [0, 350], or '
            '"accepted": [null, null] if any number will do.'
        )
    return card


def _read_fields(path: str | PathLike[str]) -> dict[str, Any]:
    content = read_document(path)
    try:
        fields = json.loads(content, object_pairs_hook=_without_repeats)
        _check_depth(fields)
    except RecursionError:
        raise InputError(f"{path} is not a card: it is nested over {MOST_DEPTH} levels deep.") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not a card, which is JSON in UTF-8. Give the card.json that `build` wrote, or save yours "
            "as UTF-8."
        ) from None
    except ValueError as error:
        raise InputError(f"{path} is not a card, which is JSON in UTF-8: {error}.") from None
    if not isinstance(fields, dict) or "items" not in fields:
        raise InputError(f"{path} is not a card: it has no `items`. Give the card.json that `build` wrote.")
    version = fields.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has card format {version}, newer than this release reads. Upgrade autoscore."
        )
    return fields


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"{key!r} is given twice")
        fields[key] = value
    return fields


def _check_depth(value: Any, depth: int = 0) -> None:
    if depth > MOST_DEPTH:
        raise RecursionError
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_depth(member, depth + 1)
