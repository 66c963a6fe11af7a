"""Damaged copies of a JSON or TOML document, for fuzzing the loaders."""

from copy import deepcopy

from hypothesis import strategies as st

WORDS = ["", " ", "*", "'", '"', "{x}", "\\", "\0", "..", "/", "²", "kind", "groups", "survival", "ordinal"]
NUMBERS = [0, -1, 1, 0.5, 1e308, 10**18]


def places(value):
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


@st.composite
def damaged(draw, document, words=()):
    """The document with one value, at any depth, replaced or removed."""
    odd = st.sampled_from([*WORDS, *words])
    leaves = odd | st.sampled_from(NUMBERS) | st.text(max_size=5) | st.floats() | st.booleans() | st.dates()
    values = st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(odd, inner, max_size=3),
        max_leaves=5,
    )
    document = deepcopy(document)
    holder, key = draw(st.sampled_from(list(places(document))))
    if draw(st.integers(0, 3)):
        holder[key] = draw(leaves | values)
    else:
        del holder[key]
    return document
