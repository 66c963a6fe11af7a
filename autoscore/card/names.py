"""Finding columns by name: never by position, and never by part of a name."""

from collections.abc import Hashable, Iterable, Sequence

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
        raise InputError(f"{source} has no column {listing(absent)}. {suggestion(absent[0], texts)}")
    for name, positions in zip(names, found, strict=True):
        if len(positions) > 1:
            raise InputError(f"{source} has {len(positions)} columns named {name!r}. Rename all but one.")
        if name not in exact and sum(positions == others for others in found) > 1:
            raise InputError(
                f"Column {texts[positions[0]]!r} could stand for several names. Spell it exactly."
            )
    return [positions[0] for positions in found]
