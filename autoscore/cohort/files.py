"""Finding a table's file, and opening it for DuckDB."""

import glob
from dataclasses import dataclass
from pathlib import Path

from autoscore.card.errors import InputError, listing
from autoscore.cohort.database import Database, literal

ENDINGS = (".csv", ".csv.gz", ".parquet", ".tsv", ".txt", ".xlsx")


@dataclass(frozen=True)
class Source:
    """A file as SQL whose columns are c0, c1 and so on, with their names and types."""

    sql: str
    headers: list[str]
    types: list[str]


def find_file(folder: Path, name: str) -> Path | None:
    """Return the file that a layout names, whatever its case and, if the name has none, its ending."""
    try:
        wanted = folder / name
        if wanted.is_file():
            return wanted
        spellings = {(wanted.name + ending).lower() for ending in ("", *ENDINGS)}
        found = sorted(
            path for path in wanted.parent.iterdir() if path.name.lower() in spellings and path.is_file()
        )
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except (OSError, ValueError):
        return None
    if len(found) > 1:
        raise InputError(f"{name!r} could be {listing(path.name for path in found)}. Move all but one away.")
    return found[0] if found else None


def open_file(database: Database, path: Path) -> Source:
    """Open a file so that DuckDB streams it, however large."""
    place = literal(glob.escape(str(path.absolute())))
    if path.suffix.lower() == ".parquet":
        return _numbered(database, f"read_parquet({place}, hive_partitioning = false)")
    headers = path.open().readline().strip().split(",")
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(headers)))
    options = f"columns = {{{columns}}}, header = true, auto_detect = false, hive_partitioning = false"
    return Source(f"read_csv({place}, {options})", headers, ["VARCHAR"] * len(headers))


def open_slowly(database: Database, path: Path) -> Source:
    raise NotImplementedError


def _numbered(database: Database, reader: str) -> Source:
    headers, types, *_ = zip(*database.rows(f"DESCRIBE FROM {reader}"), strict=True)
    names = ", ".join(f"c{position}" for position in range(len(headers)))
    return Source(f"{reader} AS file({names})", list(headers), list(types))
