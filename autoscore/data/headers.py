"""What a column's name says: its words, its unit, and a label that a nurse can read."""

import re
from collections.abc import Container
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import takewhile

from autoscore.card.units import catalogue, known_unit, score_data

_BRACKETS = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"[^\W_]+|%")
_PERIODS = {"h": "hour", "d": "day", "y": "year"}
# As a name's last word these are units. Others, such as "min", "in" and "days", may well not be.
_SUFFIX_UNITS = {"kg", "lb", "cm", "mmHg", "kPa", "/min", "%", "fraction"}
_SUFFIX_UNITS |= {"g/dL", "mg/dL", "mmol/L", "µmol/L"}


@cache
def vocabulary(topic: str) -> frozenset[str]:
    return frozenset(score_data("column_words")["words"][topic].split())


@cache
def qualifiers() -> dict[str, str]:
    return dict(score_data("column_words")["qualifiers"])


@cache
def _measurements() -> dict[str, str]:
    return {name: key for key, known in catalogue().items() if not known.vital for name in known.names}


@cache
def _spellings() -> dict[str, str]:
    listed = score_data("column_words")["spellings"]
    return {word.lower(): word for word in (listed["capitals"].upper() + " " + listed["mixed"]).split()}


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

    @cached_property
    def main_word(self) -> str:
        """The word that says what kind of thing this is.

        >>> [parse_header(name).main_word for name in ("mode_of_arrival", "age_at_diagnosis", "diagnosis_group_2")]
        ['mode', 'age', 'diagnosis']
        """
        phrase = takewhile(lambda word: word not in vocabulary("preposition"), self.words)
        telling = [word for word in phrase if not word.isdigit() and word not in vocabulary("grouping")]
        return telling[-1] if telling else ""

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

    def stem_in(self, names: Container[str]) -> tuple[str, tuple[str, ...]]:
        """Return the one of `names` that is left when qualifiers are taken off, and those qualifiers."""
        words = self.words
        extra = [word in qualifiers() or word in ("at", "on") for word in words] + [False]
        for start in range(extra.index(False) + 1):
            for stop in range(len(words), start, -1):
                if (stem := "".join(words[start:stop])) in names:
                    return stem, tuple(word for word in words[:start] + words[stop:] if word in qualifiers())
                if not extra[stop - 1]:
                    break
        return "", ()

    @cached_property
    def measurement(self) -> str:
        """The key of the test, or other measurement that is no vital sign, that this names; or ""."""
        return _measurements().get(self.stem_in(_measurements())[0], "")

    @property
    def measurement_label(self) -> str:
        """That measurement as it is printed, or ""."""
        extra = self.stem_in(_measurements())[1]
        return qualified(catalogue()[self.measurement].label, extra) if self.measurement else ""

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
    text, unit = name.strip(), ""
    if (match := _BRACKETS.search(text)) and match.start():
        unit = known_unit(match[1]) or (match[1].strip() if "/" in match[1] and match[1] != "Y/N" else "")
        text = text[: match.start()] if unit else text
    words = _WORD.findall(_CAMEL.sub(" ", text).lower())
    for count in () if unit else (2, 1):
        suffix = known_unit("".join(words[-count:])) if len(words) > count else ""
        thermal = suffix.startswith("°") and any("temp" in word or word == "bt" for word in words)
        if thermal or suffix in _SUFFIX_UNITS:
            end = re.search(r"[\W_]*" + r"[\W_]*".join(words[-count:]) + r"\W*$", text, re.I)
            text, words, unit = text[: end.start()] if end else text, words[:-count], suffix
            break
    if not unit and words[1:2] in (["c"], ["f"]) and words[0].startswith("temp"):
        unit = known_unit(words.pop(1))  # As in temperature_c_max.
    return Header(text, tuple(words), unit)


def qualified(label: str, extra: tuple[str, ...]) -> str:
    """Join a label and its qualifiers: "Heart rate, highest"."""
    return ", ".join(filter(None, [label, *(qualifiers()[word] for word in extra)]))


def _printed(word: str) -> str:
    if period := re.fullmatch(r"(\d+)([hdy])", word):
        return f"{period[1]} {_PERIODS[period[2]]}{'' if period[1] == '1' else 's'}"
    return _spellings().get(word, word)
