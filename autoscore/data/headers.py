"""What a column's name says: its words, its unit, and a label that a nurse can read."""

import re
from collections.abc import Container
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from unicodedata import normalize

from autoscore.card.units import KnownMeasurement, catalogue, known_unit, score_data

_BRACKETS = re.compile(r"\s*(?:\(([^()]*)\)|\[([^()\[\]]*)\])")
# Only these words of two letters are split off, so that SpO2 and HbA1c stay whole.
_SHORT = "Of|In|To|On|At|By"
_CAMEL = re.compile(
    rf"(?<=[a-z]{{2}}|{_SHORT})(?=[A-Z])|(?<=[A-Z]{{2}})(?=[A-Z][a-z]{{2}})|(?<=[^\W_])(?=(?:{_SHORT})[A-Z])"
)
_WORD = re.compile(r"[^\W_]+|%")
_TAIL = re.compile(rf"[\s,_.-]+|(?=[%°℃℉])|{_CAMEL.pattern}")
_CONCENTRATION = re.compile(r"[^\W_]+/[dm]?l", re.I).fullmatch
# The ends of a scale, as in "GCS (3-15)".
_SCALE_ENDS = re.compile(r"\([013] ?[-–] ?\d+\)")
_PERIODS = {"h": "hour", "d": "day", "y": "year"}
# Outside brackets these may well be no units ...
_MERE_WORDS = {"g", "m", "mm", "in", "minutes", "hours", "days", "weeks", "months", "years"}
# ... and these are units only after such a name: `temp_c`, but not `hepatitis_c` or `ejection_fraction`.
_ONLY_AFTER = {"°C": r"temp|bt\b", "°F": r"temp|bt\b", "fraction": "o2|sat|crit|hct"}
# When a value was taken, or which of several it is: 24h, day 1, 2.
_OCCASION = re.compile(r"(day ?|d|t)?\d{1,2}( ?(h|hr|hrs))?").fullmatch


@cache
def vocabulary(topic: str) -> frozenset[str]:
    return frozenset(score_data("column_words")["words"][topic].split())


@cache
def qualifiers() -> dict[str, str]:
    return dict(score_data("column_words")["qualifiers"])


@cache
def _measurements() -> dict[str, list[KnownMeasurement]]:
    by_name: dict[str, list[KnownMeasurement]] = {}
    for known in catalogue().values():
        for name in known.names:
            by_name.setdefault(name, []).append(known)
    return by_name


@cache
def _spellings() -> dict[str, str]:
    listed = score_data("column_words")["spellings"]
    return {word.lower(): word for word in (listed["capitals"].upper() + " " + listed["mixed"]).split()}


@dataclass(frozen=True)
class Candidate:
    """A measurement that a name could stand for; of several columns, the lowest `rank` is read."""

    sign: KnownMeasurement
    label: str
    rank: tuple[int, ...]


@dataclass(frozen=True)
class Header:
    """A column's name in parts. `text` and `words` are without the unit."""

    text: str
    words: tuple[str, ...]
    unit: str

    def has(self, topic: str) -> bool:
        return not vocabulary(topic).isdisjoint(self.words)

    def says_only(self, topic: str, filler: Container[str] = ()) -> bool:
        """Say whether the name is a word on `topic` and, but for `filler`, nothing else."""
        rest = [word for word in self.words if word not in filler]
        return "".join(rest) in vocabulary(topic) or (bool(rest) and vocabulary(topic).issuperset(rest))

    @property
    def age_unit(self) -> str:
        """The unit of an age that is not in years, as in `age_months`; or ""."""
        if self.words[:1] != ("age",) or self.words[1:-1] not in ((), ("in",)):
            return ""
        return unit if (unit := known_unit(self.words[-1])) in ("months", "weeks", "days") else ""

    @cached_property
    def is_count(self) -> bool:
        return self.has("count") and self.words != ("n",)

    @cached_property
    def is_amount(self) -> bool:
        return self.is_count or self.has("amount") or bool(self.measurement)

    @cached_property
    def is_coded(self) -> bool:
        """Whether whole numbers under this name are codes, in no order."""
        return self.main_word in vocabulary("category") and not self.is_amount

    @cached_property
    def main_word(self) -> str:
        """The word that says what kind of thing this is: mode in `mode_of_arrival`, age in `age_at_diagnosis`."""
        phrase = takewhile(lambda word: word not in vocabulary("preposition"), self.words)
        telling = [word for word in phrase if not word.isdigit() and word not in vocabulary("grouping")]
        return telling[-1] if telling else ""

    @cached_property
    def candidates(self) -> tuple[Candidate, ...]:
        """The measurements that this could name: a known name, among words that leave its meaning alone.

        >>> [len(parse_header(name).candidates) for name in ("Radial pulse", "Pulse pressure", "Urine sodium")]
        [1, 0, 0]
        """
        words = self.words
        if len("".join(words)) == 1 and not self.unit:
            return ()
        for length in range(min(len(words), 5), 0, -1):
            for start in range(len(words) - length + 1):
                name, others = "".join(words[start : start + length]), words[:start] + words[start + length :]
                if found := [each for each in _measurements().get(name, ()) if _leave_alone(others, each)]:
                    return tuple(self._candidate(each, name, others) for each in found)
        return ()

    def _candidate(self, known: KnownMeasurement, name: str, others: tuple[str, ...]) -> Candidate:
        qualifying = [word for word in others if word in qualifiers()]
        further = [word for word in others if word not in qualifiers() and word not in ("at", "on")]
        order = max((list(qualifiers()).index(word) for word in qualifying), default=-1)
        # "Heart rate, highest"; but a name that says more than we can reword stays as it is.
        label = ", ".join(filter(None, [known.label, *(qualifiers()[word] for word in qualifying)]))
        rank = order, len(further), known.names.index(name)
        return Candidate(known, self.label if further else label, rank)

    @cached_property
    def measurement(self) -> str:
        """The key of the test, or other measurement that is no vital sign, that this names; or ""."""
        return next((each.sign.key for each in self.candidates if not each.sign.vital), "")

    @cached_property
    def label(self) -> str:
        """The name as a phrase.

        >>> parse_header("ed_visits_last_year").label, parse_header("seen_last_72h").label
        ('ED visits last year', 'Seen last 72 hours')
        """
        words = (self.text if " " in self.text else _CAMEL.sub(" ", self.text)).replace("_", " ").split()
        phrase = " ".join(map(_printed, words))
        return phrase[:1].upper() + phrase[1:] if words and _printed(words[0]).islower() else phrase


@lru_cache(maxsize=4096)
def parse_header(name: str) -> Header:
    """Take a name apart.

    >>> parse_header("HR (bpm)"), parse_header("bodyTemp_F").unit
    (Header(text='HR', words=('hr',), unit='/min'), '°F')
    """
    text, unit = _split_unit(name.strip())
    words = _WORD.findall(_CAMEL.sub(" ", _SCALE_ENDS.sub("", normalize("NFKC", text))).lower())
    if not unit and words[1:2] in (["c"], ["f"]) and words[0].startswith("temp"):
        unit = known_unit(words.pop(1))  # As in temperature_c_max.
    return Header(text, tuple(words), unit)


def _split_unit(name: str) -> tuple[str, str]:
    """Return a name without its unit, and the unit, which stands in brackets or at the end."""
    for match in _BRACKETS.finditer(name, 1):
        inside = (match[1] or match[2] or "").strip()
        slashed = "/" in inside and inside != "Y/N" and match.end() == len(name)
        if known_unit(inside) or slashed:
            return name[: match.start()] + name[match.end() :], known_unit(inside) or inside
    for match in _TAIL.finditer(name, 1):
        text, tail = name[: match.start()], name[match.end() :]
        unit = known_unit(tail) or (tail if _CONCENTRATION(tail) else "")
        if unit and unit not in _MERE_WORDS and re.search(_ONLY_AFTER.get(unit, ""), text, re.I):
            return text, unit
    return name, ""


def _leave_alone(words: tuple[str, ...], known: KnownMeasurement) -> bool:
    specimens = () if known.vital else vocabulary("specimen")
    allowed = {*known.words, *qualifiers(), *vocabulary("neutral"), *specimens}
    rest = " ".join(word for word in words if word not in allowed)
    # `age_10` is more likely in decades than the tenth of several.
    return not rest or (known.key != "age" and bool(_OCCASION(rest)))


def _printed(word: str) -> str:
    if period := re.fullmatch(r"(\d+)([hdy])", word):
        return f"{period[1]} {_PERIODS[period[2]]}{'' if period[1] == '1' else 's'}"
    return _spellings().get(word, word)
