"""Reading dates as people write them, without guessing the order of day and month."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import NOT_RECORDED, cell_text, distinct_cells
from autoscore.card.errors import InputError

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_CLOCK = re.compile(
    r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:[+-]\d\d(?::?\d\d)?)?$"
)
_BEFORE_CLOCK = re.compile(r"(?:(?<=\d)t|[\s,]+(?:at\s*)?)$")
# Times that do not start at their first colon: 202403251800, 25.03.2024 18.00 and SAS's 25MAR2024:18:00.
_is_joined = re.compile(
    r"(\d{8}|\d\d?\.\d\d?\.\d{4}(?= \d\d\.)|\d\d[A-Za-z]{3}\d{2,4}(?=:))[ T:]?(\d\d)[.:]?(\d\d)[.:]?(\d\d)?"
).fullmatch
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b(?: of)?")
_EITHER_ORDER = re.compile(r"(\d{1,2})[/.\- ] ?(\d{1,2})[/.\- ] ?(\d{4}|\d\d)(?!\d)")
_is_iso = re.compile(
    r"(?:1[89]|2[01])\d\d-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.A
).fullmatch
# Excel counts days; five digits reach from 1927, and are taken up to 2119.
_is_serial = re.compile(r"[1-9][0-9]{4}(?:[.,][0-9]+)?").fullmatch
_EXCEL_ORIGIN, _LAST_EXCEL_DAY = np.datetime64("1899-12-30", "s"), 80_000


def read_dates(column: "pd.Series[Any]", *, day_first: bool | None = None) -> "pd.Series[pd.Timestamp]":
    """Read dates and times in any mix of spellings, as local clock times. Gaps become NaT.

    The order in 01/02/2024 is taken from `day_first`, or else from dates such as 25/02/2024 in the column.

    >>> read_dates(pd.Series(["01/02/2024", "25/02/2024", "3 Mar 2024", 45356])).dt.strftime("%d %b").tolist()
    ['01 Feb', '25 Feb', '03 Mar', '05 Mar']
    """
    if column.dtype.kind == "M":
        return pd.Series(pd.DatetimeIndex(column).tz_localize(None), column.index, name=column.name)
    codes, cells = distinct_cells(column)
    texts = [cell.isoformat() if isinstance(cell, date) else cell_text(cell) for cell in cells]
    moments = _iso_moments(texts)
    rest = [at for at in np.flatnonzero(np.isnat(moments)).tolist() if texts[at].lower() not in NOT_RECORDED]
    moments[rest] = _other_moments([texts[at] for at in rest], day_first, column.name)
    unread = np.isin(codes, np.array(rest, np.intp)[np.isnat(moments[rest])])
    if unread.any():
        row = unread.argmax()
        raise InputError(
            f"{column.name or 'The date'!r} is {texts[codes[row]][:40]!r} in row {row + 1}, which cannot be "
            "read as a date. Write it as year-month-day (2024-03-31), or empty the cell."
        )
    return pd.Series(np.append(moments, np.datetime64("NaT", "us"))[codes], column.index, name=column.name)


def looks_like_date(text: str) -> bool:
    """Say whether text is a date or a time of day, and not a plain number.

    >>> [looks_like_date(text) for text in ("12/31/2024", "08:15", "2024", "120/80", "10-19")]
    [True, True, False, False, False]
    """
    if _CLOCK.match(text.lower()):
        return True
    if len(text) < 6 or re.fullmatch(r"\d*[.,]?\d*", text):
        return False
    day, clock = _day_and_clock(text)
    return _read_clock(clock) is not None and any(_read_day(day, first) for first in (True, False))


def _iso_moments(texts: Sequence[str]) -> NDArray[np.datetime64]:
    iso = pd.Series([text if _is_iso(text) else None for text in texts], dtype=object)
    return pd.to_datetime(iso, format="ISO8601", errors="coerce", cache=False).to_numpy("M8[us]", copy=True)


def _other_moments(texts: Sequence[str], day_first: bool | None, name: object) -> NDArray[np.datetime64]:
    """Read each day and each time of day once: a million moments have few of either. Unreadable is NaT."""
    serial = np.array([bool(_is_serial(text)) for text in texts], bool)
    days = np.array([float(text.replace(",", ".")) for text in compress(texts, serial)])
    seconds = np.rint(days * 86_400).astype("m8[s]")
    moments = np.full(len(texts), np.datetime64("NaT", "us"))
    moments[serial] = np.where(days <= _LAST_EXCEL_DAY, _EXCEL_ORIGIN + seconds, np.datetime64("NaT", "s"))
    parts = np.array(list(map(_day_and_clock, compress(texts, ~serial))), object).reshape(-1, 2)
    (day_codes, written), (clock_codes, clocks) = pd.factorize(parts[:, 0]), pd.factorize(parts[:, 1])
    if day_first is None:
        day_first = _day_comes_first(list(written), name)
    dates = np.array([_read_day(day, day_first) for day in written], "M8[us]")
    moments[~serial] = dates[day_codes] + np.array(list(map(_read_clock, clocks)), "m8[us]")[clock_codes]
    return moments


def _day_and_clock(text: str) -> tuple[str, str]:
    if joined := _is_joined(text):
        day, *clock = filter(None, joined.groups())
        return day, ":".join(clock)
    hour = text.find(":") - 1
    if hour < 0:
        return text, ""
    hour -= hour > 0 and text[hour - 1].isdigit()
    return text[:hour], text[hour:]


def _day_comes_first(texts: Sequence[str], name: object) -> bool:
    matches = [match for text in texts if (match := _EITHER_ORDER.match(_WEEKDAY.sub("", text.lower())))]
    pairs = [(int(match[1]), int(match[2]), match[0]) for match in matches]
    firsts, lasts = ({int(match[at]) for match in matches} for at in (1, 3))
    if lasts and max(lasts) <= 31 and len(lasts) > len(firsts):
        raise InputError(
            f"In {name or 'the dates'!r}, {pairs[0][2]!r} could have the year first or last. Write the dates "
            "as year-month-day, with the whole year (2024-03-31)."
        )
    day_first = next((text for first, second, text in pairs if first > 12 >= second), "")
    month_first = next((text for first, second, text in pairs if second > 12 >= first), "")
    if day_first and month_first:
        raise InputError(
            f"{name or 'The date'!r} has the day first in {day_first!r} but the month first in "
            f"{month_first!r}. Write the dates as year-month-day (2024-03-31)."
        )
    unclear = next(
        (text for first, second, text in pairs if first != second and max(first, second) <= 12), ""
    )
    if unclear and not day_first and not month_first:
        raise InputError(
            f"In {name or 'the dates'!r}, {unclear!r} could have the day or the month first, and no other "
            "date settles it. Write the dates as year-month-day (2024-03-31), or say which comes "
            "first with `day_first`."
        )
    return not month_first


def _read_clock(text: str) -> timedelta | None:
    clock = _CLOCK.match(text.lower())
    if not clock:
        return None if text else timedelta()
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    if hour > 24 or minute > 59 or second > 60:
        return None
    hour = hour % 12 + 12 * (clock[4] == "p") if clock[4] else hour
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _read_day(text: str, day_first: bool) -> date | None:
    text = _BEFORE_CLOCK.sub("", _ORDINAL.sub("", _WEEKDAY.sub("", text[:80].lower())))
    try:
        year, month, day = _calendar_parts(text, day_first)
        # Two-digit years run from 1970 to 2069.
        full_year = int(year) + (0 if len(year) != 2 else 2000 if int(year) < 70 else 1900)
        return date(full_year, int(month), int(day)) if 1800 <= full_year < 2260 else None
    except (ValueError, OverflowError):
        return None


def _calendar_parts(text: str, day_first: bool) -> tuple[str, str, str]:
    """Return the year, month and day; a bare year or month stands for its first day."""
    if re.fullmatch(r"\d{8}", text):
        return text[:4], text[4:6], text[6:]
    numbers, words = re.findall(r"\d+", text), re.findall(r"[a-z]+", text)
    if words:
        (word,) = words
        (month,) = (str(at) for at, name in enumerate(_MONTHS, 1) if word[2:] and name.startswith(word))
        if len(numbers) == 1 and len(numbers[0]) == 4:
            return numbers[0], month, "1"
        first, last = numbers
        return (first, month, last) if len(first) == 4 else (last, month, first)
    if numbers and len(numbers[0]) == 4 and len(numbers) <= 3:
        year, month, day = [*numbers, "1", "1"][:3]
        return year, month, day
    if len(numbers) == 2 and len(numbers[1]) == 4:
        return numbers[1], numbers[0], "1"
    first, second, year = numbers
    return (year, second, first) if day_first else (year, first, second)
