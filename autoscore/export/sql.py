"""The card as one SELECT over a table `patients`."""

import re
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, get_args

from autoscore.card import wording
from autoscore.card.cells import LIMIT_MARKS, NUMBER_WORDS, read_number
from autoscore.card.conditions import Criterion
from autoscore.card.errors import InputError, suggestion
from autoscore.card.inputs import Input, LevelInput, NumberInput
from autoscore.card.items import Item
from autoscore.card.scorecard import Scorecard
from autoscore.export.rules import (
    SPACES,
    Cases,
    Formulas,
    alert_names,
    case_folds,
    folded_spellings,
    gaps_of,
    opening_comment,
    result_names,
)
from autoscore.export.templates import render

Dialect = Literal["sqlite", "duckdb", "postgresql", "sqlserver"]

_BOOLEANS = {"true": {"yes", "y", "t"}, "false": {"no", "n", "f"}}
_WIDTH = 90
# Marks where a formula's lines break, and is no part of it: text between quotes may hold line ends of its own.
_BREAK = "\0"


def sql(card: Scorecard, *, dialect: Dialect | None = None) -> str:
    """Return a query that adds the total, risk, danger signs and alert to each row.

    SQLite, DuckDB and PostgreSQL share one query, which is the default.
    """
    if dialect not in (None, *get_args(Dialect)):
        raise InputError(
            f"There is no SQL dialect {dialect!r}. {suggestion(str(dialect), get_args(Dialect))}"
        )
    write = _Sql(card, server=dialect == "sqlserver")
    total, *risks = map(write.name, result_names(card))
    signs, unchecked, alert = map(write.name, alert_names(card))
    return render(
        "code/score.sqlserver.sql.j2" if write.server else "code/score.sql.j2",
        card=card,
        heading=opening_comment(card),
        write=write,
        spaces=write.text(SPACES),
        marks=LIMIT_MARKS,
        number_words=NUMBER_WORDS,
        folds=case_folds(card),
        total=total,
        risks=risks,
        names={"danger_signs": signs, "unchecked_signs": unchecked, "alert": alert},
    )


class _Sql(Formulas):
    """A card's names, text and formulas in one dialect.

    Formulas read one row, with a column for each input: a number, or a level as written but in lower case.
    """

    nothing = "NULL"

    def __init__(self, card: Scorecard, *, server: bool) -> None:
        super().__init__(card)
        self.server = server
        self._numbers = {name: number for number, name in enumerate(card.all_inputs, 1)}

    def read_by(self, *rules: Item | Criterion | None) -> dict[int, Input]:
        """Return the inputs of some items or conditions, by the numbers that they go by in the query."""
        read = {
            name
            for each in rules
            if each
            for name in (each.variables if isinstance(each, Criterion) else each.inputs)
        }
        return {number: self.inputs[name] for name, number in self._numbers.items() if name in read}

    def name(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]" if self.server else '"' + name.replace('"', '""') + '"'

    def text(self, words: str) -> str:
        if _BREAK in words:
            raise InputError(f"SQL cannot hold the null character in {words!r}. Remove it from the card.")
        return ("N'" if self.server else "'") + words.replace("'", "''") + "'"

    def number(self, value: float) -> str:
        """A long decimal needs an exponent to be read as a double, and not as a DECIMAL that is then cast."""
        text = repr(float(value)).removesuffix(".0")
        return f"{text}e0" if len(text) > 14 and "e" not in text else text

    def comment(self, item: Item) -> str:
        return textwrap.shorten(wording.one_line(item.heading), 80) or "item"

    def placed(self, formula: str, indent: int) -> str:
        """Break a formula's lines, for a place so many spaces from the margin."""
        return formula.replace(_BREAK, "\n" + " " * indent)

    def value(self, variable: str) -> str:
        """A plain name that recalls the column's. Its number keeps it apart from every other."""
        words = re.findall("[a-z][a-z0-9]*", variable.lower())
        return f"{'_'.join(words)[:30] or 'input'}_{self._numbers[variable]}"

    def most(self, variable: str) -> str:
        return self.value(variable) + "_most" * isinstance(self.inputs[variable], NumberInput)

    def is_limit(self, side: str) -> str:
        """Whether a cell's `mark` makes it a limit on one side, "<" or ">"."""
        return self._one_of(
            "mark", [mark for mark, meant in (LIMIT_MARKS | {"+": ">"}).items() if side in meant]
        )

    def bounds(self, read: Input) -> str:
        """An input's accepted range, and what to add to a number that follows < or >."""
        if isinstance(read, LevelInput):
            return "0, 0, 0, 0"
        shifts = {mark.prefix: mark.shift for mark in read.marks}
        return ", ".join(map(self.number, (*read.limits, shifts["<"], shifts[">"])))

    def among(self, variable: str, positions: Collection[int]) -> str:
        read = self.inputs[variable]
        assert isinstance(read, LevelInput)
        spellings = [spelling for spelling, at in folded_spellings(read).items() if at in positions]
        return self._one_of(self.value(variable), spellings)

    def is_gap(self, formula: str) -> str:
        return f"{formula} IS NULL"

    def is_known(self, formula: str) -> str:
        return f"{formula} IS NOT NULL"

    def join(self, operator: str, terms: Sequence[str]) -> str:
        return _laid_out("(", [terms[0], *(f"{operator} {term}" for term in terms[1:])], ")")

    def choose(self, cases: Cases, otherwise: str) -> str:
        branches = [f"WHEN {question} THEN {result}" for question, result in cases]
        if otherwise != self.nothing:
            branches.append(f"ELSE {otherwise}")
        return _laid_out("CASE", branches, "END", gap=" ")

    def listed(self, entries: Cases) -> str:
        pieces = [self.choose([(question, self.text(f"; {words}"))], "''") for question, words in entries]
        if self.server:
            return f"SUBSTRING({self.join('+', pieces)}, 3, 4000)"
        return f"SUBSTR({self.join('||', pieces)}, 3)"

    def state(self, inputs: Mapping[int, Input]) -> str:
        """Whether an `input` is 'recorded', 'blank' or 'refused', given the steps that have read its cell."""
        alike: dict[frozenset[str], list[str]] = {}
        cases = []
        for number, read in inputs.items():
            alike.setdefault(gaps_of(read), []).append(str(number))
            own = f"input = {number}"
            if isinstance(read, LevelInput):
                listed = self._one_of("cell", folded_spellings(read).keys() - gaps_of(read))
                cases.append((f"{own} AND {listed}", "'recorded'"))
                cases += [(f"{own} AND {each}", "'refused'") for each in self._garbled(read) if read.other]
                cases.append((own, "'recorded'" if read.other else "'refused'"))
            elif codes := ", ".join(map(self.number, read.unknown_codes)):
                cases.append((f"{own} AND mark = '' AND reading IN ({codes})", "'blank'"))
        for texts, numbers in alike.items():
            cases.insert(0, (f"input IN ({', '.join(numbers)}) AND {self._one_of('cell', texts)}", "'blank'"))
        return self.choose([*cases, ("lowest <= highest", "'recorded'")], "'refused'")

    def risk(self, total: str, position: int) -> str:
        rows = self.card.risk_table
        risks = [self.number(row.risks[position]) for row in rows]
        return self.banded(total, [row.total for row in rows[1:]], risks) if rows else self.nothing

    def _garbled(self, read: LevelInput) -> list[str]:
        """Return questions that catch a listed level which its column's type has respelt as an unlisted one."""
        spellings = read.spellings
        questions = []
        # DuckDB makes a BOOLEAN column of a file's "no" or "F".
        flags = [
            word for word, forms in _BOOLEANS.items() if word not in spellings and forms & set(spellings)
        ]
        if flags:
            questions.append(self._one_of("cell", flags))
        # A DECIMAL column writes code 1 as 1.000.
        if codes := sorted({code for code in map(read_number, spellings) if abs(code) < 1e15}):
            listed = ", ".join(map(self.number, codes))
            questions.append(f"reading IN ({listed}) AND (cell LIKE '%.%0' OR cell LIKE '-0%')")
        return questions

    def _one_of(self, formula: str, texts: Iterable[str]) -> str:
        rows = [""]
        for text in sorted(texts):
            if len(rows[-1]) > _WIDTH - 20:
                rows.append("")
            rows[-1] += f"{self.text(text)}, "
        rows[-1] = rows[-1].removesuffix(", ") or self.nothing
        return _laid_out(f"{formula} IN (", [row.rstrip() for row in rows], ")")


def _laid_out(opening: str, parts: Sequence[str], closing: str, gap: str = "") -> str:
    """Write the parts on one line if they fit, and else indented, each on its own."""
    line = gap.join([opening, " ".join(parts), closing])
    if len(line) <= _WIDTH and _BREAK not in line:
        return line
    inside = _BREAK + _BREAK.join(parts)
    return opening + inside.replace(_BREAK, _BREAK + "  ") + _BREAK + closing
