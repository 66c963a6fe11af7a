"""Finding columns by name: never by position, and never by part of a name."""

from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches

from autoscore.card.errors import InputError, listing, suggestion


def name_key(name: Hashable) -> str:
    """Return the form in which headers are compared.

    >>> name_key(" Heart Rate ") == name_key("heart_rate")
    True
    """
    return "_".join(str(name).lower().split())


def find_columns(headers: Iterable[Hashable], names: Sequence[str], source: str = "The table") -> list[int]:
    """Return the position of each name: its exact match, or else the one that differs in case or spaces.

    >>> find_columns(["triage", "AGE "], ["age"])
    [1]
    """
    texts = [str(header) for header in headers]
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    wanted = set(names)
    for position, text in enumerate(texts):
        matches, key = (exact, text) if text in wanted else (loose, name_key(text))
        matches.setdefault(key, []).append(position)
    found = [exact.get(name) or loose.get(name_key(name), []) for name in names]
    if absent := [name for name, positions in zip(names, found, strict=True) if not positions]:
        raise InputError(f"{source} has no column {listing(absent)}. {_way_out(absent[0], texts)}")
    for name, positions in zip(names, found, strict=True):
        if len(positions) > 1:
            raise InputError(f"{source} has {len(positions)} columns named {name!r}. Rename all but one.")
        if name not in exact and sum(positions == others for others in found) > 1:
            raise InputError(
                f"Column {texts[positions[0]]!r} could stand for several names. Spell it exactly."
            )
    return [positions[0] for positions in found]


def present_names(headers: Iterable[Hashable], names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """Return those of `names` that have a column. A header spelt exactly as one of `taken` is no other's.

    >>> present_names(["AGE ", "pulse"], ["age", "gcs"])
    ['age']
    """
    if not names:
        return []
    texts = set(map(str, headers))
    loose = set(map(name_key, texts - set(taken)))
    return [name for name in names if name in texts or name_key(name) in loose]


def _way_out(absent: str, headers: Sequence[str]) -> str:
    """Say what a name that is no header may have meant.

    >>> _way_out("BP", ["Age", "Systolic BP", "Diastolic BP"])
    "Did you mean 'Systolic BP' or 'Diastolic BP'?"
    """
    keys = [name_key(header) for header in headers]
    if all(name_key(part) in keys for part in absent.split(",")):
        return "Name one column at a time, and repeat the option for each."
    longer = [
        header for header, key in zip(headers, keys, strict=True) if f"_{name_key(absent)}_" in f"_{key}_"
    ]
    if 0 < len(longer) <= 3:
        return f"Did you mean {' or '.join(map(repr, longer))}?"
    if get_close_matches(absent.lower(), [header.lower() for header in headers], cutoff=0.7):
        return suggestion(absent, headers)
    return f"There are: {listing(headers, 40)}."
