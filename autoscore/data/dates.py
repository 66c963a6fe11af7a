"""Reading dates as people write them, without guessing the order of day and month."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.errors import InputError
from autoscore.card.values import NOT_RECORDED, cell_text, distinct_cells

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_CLOCK = re.compile(
    r"(?:^|[\st,]+)(?:at )?(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:[+-]\d\d(?::?\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b(?: of)?")
_EITHER_ORDER = re.compile(r"(\d{1,2})[/.\- ] ?(\d{1,2})[/.\- ] ?(\d{4}|\d\d)(?!\d)")
_ISO = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_EXCEL_DAYS = (10_000, 80_000)  # 1927 to 2119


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
    iso = pd.Series(texts, dtype=object).where(list(map(bool, map(re.compile(_ISO).fullmatch, texts))))
    moments = pd.to_datetime(iso, format="ISO8601", errors="coerce").to_numpy("datetime64[us]", copy=True)
    rest = [at for at in np.flatnonzero(np.isnat(moments)) if texts[at].lower() not in NOT_RECORDED]
    if day_first is None:
        day_first = _day_comes_first([texts[at] for at in rest], column.name)
    for at in rest:
        try:
            moments[at] = _read_date(texts[at], day_first)
        except (ValueError, OverflowError):
            if (rows := codes == at).any():
                raise InputError(
                    f"{column.name or 'The date'!r} is {texts[at][:40]!r} in row {rows.argmax() + 1}, which "
                    "cannot be read as a date. Write it as year-month-day (2024-03-31), or empty the cell."
                ) from None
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
    for day_first in (True, False):
        try:
            return bool(_read_date(text, day_first))
        except (ValueError, OverflowError):
            continue
    return False


def _day_comes_first(texts: Sequence[str], name: object) -> bool:
    matches = (_EITHER_ORDER.match(_WEEKDAY.sub("", text.lower())) for text in texts)
    pairs = [(int(match[1]), int(match[2]), match[0]) for match in matches if match]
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
            "date settles it. Write the dates as year-month-day (2024-03-31)."
        )
    return not month_first


def _read_date(text: str, day_first: bool) -> datetime:
    text = _ORDINAL.sub("", _WEEKDAY.sub("", text[:80].lower()))
    if re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):
        days = float(text.replace(",", "."))
        if _EXCEL_DAYS[0] <= days <= _EXCEL_DAYS[1]:
            return datetime(1899, 12, 30) + timedelta(seconds=round(days * 86_400))
    time = timedelta()
    if clock := _CLOCK.search(text):
        hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
        if hour > 24 or minute > 59 or second > 60:
            raise ValueError(text)
        hour = hour % 12 + 12 * (clock[4] == "p") if clock[4] else hour
        text, time = text[: clock.start()], timedelta(hours=hour, minutes=minute, seconds=second)
    year, month, day = _calendar_parts(text, day_first)
    # Two-digit years run from 1970 to 2069.
    full_year = int(year) + (0 if len(year) != 2 else 2000 if int(year) < 70 else 1900)
    if not 1800 <= full_year <= 2260:
        raise ValueError(text)
    return datetime(full_year, int(month), int(day)) + time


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
