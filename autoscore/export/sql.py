"""The card as one SELECT over a table `patients`."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from autoscore.card import wording
from autoscore.card.cells import NOT_RECORDED, read_number
from autoscore.card.errors import InputError, suggestion
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.scorecard import Scorecard
from autoscore.export.rules import SPACES, case_folds, folded_spellings, result_names, spellings_by_band
from autoscore.export.templates import render

Dialect = Literal["sqlite", "duckdb", "postgresql", "sqlserver"]

# SQLite's parser takes only so many nested calls.
_FOLDS_PER_STEP = 8
_BOOLEANS = {"true": {"yes", "y", "t"}, "false": {"no", "n", "f"}}


def sql(card: Scorecard, *, dialect: Dialect | None = None) -> str:
    """Return a query that adds `total` and the risk to each row, with NULL where the library refuses.

    SQLite, DuckDB and PostgreSQL share one query, which is the default.
    """
    if dialect not in (None, *get_args(Dialect)):
        raise InputError(
            f"There is no SQL dialect {dialect!r}. {suggestion(str(dialect), get_args(Dialect))}"
        )
    writer = _Writer(server=dialect == "sqlserver")
    folds = case_folds(card)
    total, *risks = result_names(card)
    return render(
        "code/score.sqlserver.sql.j2" if writer.server else "code/score.sql.j2",
        card=card,
        heading=wording.heading(card),
        write=writer,
        spaces=SPACES,
        folds=[folds[at : at + _FOLDS_PER_STEP] for at in range(0, len(folds), _FOLDS_PER_STEP)],
        total=writer.name(total),
        risks=[(writer.name(name), _risk_cases(card, position)) for position, name in enumerate(risks)],
    )


def _risk_cases(card: Scorecard, position: int) -> list[str]:
    if not card.risk_table:
        return []
    risks = card.risk_of(range(card.max_total + 1))[:, position].tolist()
    cases = [f"WHEN {total} THEN {_Writer.number(risk)}" for total, risk in enumerate(risks)]
    return [" ".join(cases[at : at + 3]) for at in range(0, len(cases), 3)]


@dataclass(frozen=True)
class _Writer:
    """Names, text and bands in one dialect."""

    server: bool

    def name(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]" if self.server else '"' + name.replace('"', '""') + '"'

    def text(self, text: str) -> str:
        return ("N'" if self.server else "'") + text.replace("'", "''") + "'"

    @staticmethod
    def number(value: float) -> str:
        """A long decimal needs an exponent to be read as a double, and not as a DECIMAL that is then cast."""
        text = repr(float(value)).removesuffix(".0")
        return f"{text}e0" if len(text) > 14 and "e" not in text else text

    def comment(self, item: Item) -> str:
        return textwrap.shorten(wording.one_line(item.heading), 80) or "item"

    def bands(self, item: Item) -> list[str]:
        """Return the branches of a CASE that gives an item's points from its `cell` and `reading`."""
        missing = "NULL" if item.missing is None else str(item.missing)
        if isinstance(item, NumericItem):
            return [*self._among(NOT_RECORDED, missing), *self._ranges(item)]
        return self._levels(item, missing)

    def _ranges(self, item: NumericItem) -> list[str]:
        low, high = map(self.number, item.limits)
        return [
            f"WHEN reading IS NULL OR reading NOT BETWEEN {low} AND {high} THEN NULL",
            *(
                f"WHEN reading < {self.number(edge)} THEN {points}"
                for edge, points in zip(item.edges, item.points, strict=False)
            ),
            f"ELSE {item.points[-1]}",
        ]

    def _levels(self, item: LevelItem, missing: str) -> list[str]:
        bands = spellings_by_band(folded_spellings(item), item.n_bands)
        lines = [
            line
            for written, points in zip(bands, [*map(str, item.band_points), missing], strict=True)
            for line in self._among(written, points)
        ]
        if item.other is None:
            return lines
        # A BOOLEAN column, as DuckDB makes of a file's "no" or "F", must not pass for another level.
        spellings = item.spellings
        flags = [
            word for word, forms in _BOOLEANS.items() if word not in spellings and forms & set(spellings)
        ]
        lines += self._among(flags, "NULL")
        # A DECIMAL column writes code 1 as 1.000, which must not pass for another level.
        codes = sorted({code for code in map(read_number, spellings) if abs(code) < 1e15})
        if codes:
            listed = ", ".join(map(self.number, codes))
            lines.append(f"WHEN reading IN ({listed}) AND (cell LIKE '%.%0' OR cell LIKE '-0%') THEN NULL")
        return [*lines, f"ELSE {item.other}"]

    def _among(self, spellings: Iterable[str], points: str) -> list[str]:
        rows = [""]
        for text in map(self.text, spellings):
            if len(rows[-1]) > 70:
                rows.append("  ")
            rows[-1] += f"{text}, "
        if rows == [""]:
            return []
        rows[0] = f"WHEN cell IN ({rows[0]}"
        rows[-1] = f"{rows[-1].removesuffix(', ')}) THEN {points}"
        return [row.rstrip() for row in rows]
