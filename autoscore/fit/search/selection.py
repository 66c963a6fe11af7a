"""Choosing the variables: add the best one by one, then swap while that helps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autoscore.fit.search.surface import Draft, Rules, Surface

# How many of the best candidates get a full refit, when adding and when swapping.
_TRIED_TO_ADD, _TRIED_TO_SWAP = 3, 2


@dataclass(frozen=True, eq=False)
class Selection:
    """A search over `surface` that keeps every `required` column and uses none that is `barred`."""

    surface: Surface
    rules: Rules
    required: frozenset[int]
    item_cost: float
    barred: frozenset[int] = frozenset()

    def growing(self, draft: Draft, size: int) -> Iterator[Draft]:
        """Yield ever larger cards, the required columns first, until no other gains `item_cost`."""
        while len(draft.members) < size:
            owed = sorted(self.required.difference(draft.members))
            larger = self._best_with_one_more(draft, owed or self._spare(draft.members), _TRIED_TO_ADD)
            if larger is None or (draft.members and not owed and larger.gain <= draft.gain + self.item_cost):
                return
            draft = larger
            yield draft

    def swapped(self, draft: Draft) -> Draft:
        """Replace one member at a time, the weakest first, until no replacement is better."""
        if not self._spare(draft.members) or self.required.issuperset(draft.members):
            return draft
        draft, staying = self._settled(draft), set(self.required)
        for _ in range(2 * len(draft.members)):
            if not (unsettled := [member for member in draft.members if member not in staying]):
                break
            leaving = min(unsettled, key=draft.worth)
            staying.add(leaving)
            rest, spare = self.without(draft, leaving), self._spare(draft.members)
            rival = self._best_with_one_more(rest, spare, _TRIED_TO_SWAP)
            if rival is not None and rival.gain > draft.gain + 1e-6:
                draft, staying = self._settled(rival), {*self.required, rival.members[-1]}
        return draft

    def best(self, start: Draft, size: int) -> Draft:
        *_, largest = start, *self.growing(start, size)
        return self.swapped(largest)

    def without(self, draft: Draft, leaving: int) -> Draft:
        self.surface.cross(draft.members)
        return self.surface.refit(draft, self.rules, members=[m for m in draft.members if m != leaving])

    def _settled(self, draft: Draft) -> Draft:
        self.surface.cross(draft.members)
        return self.surface.refit(draft, self.rules)

    def _spare(self, members: Sequence[int]) -> list[int]:
        return [at for at in range(len(self.rules)) if at not in members and at not in self.barred]

    def _best_with_one_more(self, draft: Draft, candidates: Sequence[int], tried: int) -> Draft | None:
        """Try every candidate with the members held still, then the best few with all free to move."""
        self.surface.cross(draft.members)
        screened = self.surface.refit(draft, self.rules, movers=candidates)
        worth = (screened.ledger[:, 0] - screened.ledger[:, 1]).tolist()
        cards = [
            self.surface.refit(
                screened, self.rules, members=(*draft.members, new), movers=(*draft.members, new) * 2
            )
            for new in sorted(candidates, key=worth.__getitem__, reverse=True)[:tried]
        ]
        return max(cards, key=lambda card: card.gain, default=None)
