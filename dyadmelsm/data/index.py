"""Who answered when: each row's couple, member and occasion."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import EVERY, Floats, Integers, Mask, Selection
from dyadmelsm._util.steady import steadied

# Prompts of different days lie this far apart on the clock, so that no lag crosses a night.
NIGHT = 2**24


@dataclass(frozen=True, eq=False)
class Index:
    """Rows in order of couple, occasion and member.

    `clock` counts occasions by the calendar. `member` is the role's position in `roles` where roles
    tell members apart, and otherwise the order of the members' ids, with one who is in several
    couples first. `person` numbers the couples' members; `identity` tells which are the same person.
    Each of `individuals` is a unit with one member.
    """

    dyad: Integers
    member: Integers
    clock: Integers
    dyads: pd.Index
    members: np.ndarray  # (dyads, 2): each member's label, or None where absent
    roles: tuple[str, ...]  # empty unless two roles tell all members apart
    has_days: bool
    has_beeps: bool
    # (dyads, 2): a number from 0 for each real person, or -1. None if nobody is in several couples.
    identity: Integers | None = None
    identity_labels: pd.Index | None = None  # the name of each real person
    individuals: bool = False
    hours: Floats | None = None  # with time=: each occasion's, since the couple's first day began
    together: bool = True  # False where each partner answers at times of their own
    # On a grid of such partners: the rows whose own member was asked, not only the other.
    due: Mask | None = None
    interval: float | None = None  # in a model in continuous time: the hours that count as a step

    def __len__(self) -> int:
        return len(self.dyad)

    @cached_property
    def person(self) -> Integers:
        return 2 * self.dyad + self.member

    @cached_property
    def real_person(self) -> Integers:
        """As `person`, but with one number for someone who is in several couples."""
        return self.person if self.identity is None else self.identity.ravel()[self.person]

    @property
    def n_persons(self) -> int:
        """How many real persons have a row."""
        return len(np.unique(self.real_person))

    @cached_property
    def shared_members(self) -> tuple[int, ...]:
        """The member positions that hold someone who is in several couples."""
        if self.identity is None:
            return ()
        present = self.identity >= 0
        repeated = present & (np.bincount(self.identity[present])[self.identity] > 1)
        return tuple(np.flatnonzero(repeated.any(axis=0)).tolist())

    @cached_property
    def member_masks(self) -> tuple[Mask, Mask]:
        return self.member == 0, self.member == 1

    @cached_property
    def person_rows(self) -> Integers:
        """One row of each person who has any, in the persons' order."""
        rows = np.full(self.members.size, -1)
        rows[self.person] = np.arange(len(self))
        return rows[rows >= 0]

    @cached_property
    def first_rows(self) -> Integers:
        """Each person's first row, where all have one."""
        return np.unique(self.person, return_index=True)[1]

    @cached_property
    def _same_occasion(self) -> Mask:
        """For each row but the last, whether the next is the partner's."""
        return (self.dyad[1:] == self.dyad[:-1]) & (self.clock[1:] == self.clock[:-1])

    @cached_property
    def paired(self) -> Mask:
        """Whether the other member has a row on the same occasion."""
        paired = np.zeros(len(self), bool)
        paired[1:] = self._same_occasion
        paired[:-1] |= self._same_occasion
        return paired

    @property
    def correlated(self) -> Mask:
        """The rows that depend on rho. In continuous time, partners need not answer together."""
        return self.paired if self.together or not self.interval else np.ones(len(self), bool)

    @cached_property
    def occasion(self) -> Integers:
        """A running number for each couple and occasion."""
        return self.slot >> 1

    @cached_property
    def slot(self) -> Integers:
        """Each row's place on the grid that has both members at each of a couple's occasions."""
        starts_occasion = np.zeros(len(self), bool)
        starts_occasion[1:] = ~self._same_occasion
        return 2 * np.cumsum(starts_occasion) + self.member

    @cached_property
    def n_slots(self) -> int:
        return 2 * (len(self) - int(np.count_nonzero(self._same_occasion)))

    @property
    def grid(self) -> "Index":
        """The index with a row added wherever only one member answered."""
        return self if self.n_slots == len(self) else self._filled

    @cached_property
    def _filled(self) -> "Index":
        first = np.flatnonzero(np.r_[True, ~self._same_occasion]).repeat(2)
        member = np.arange(len(first)) % 2
        due = None if self.together else np.isin(np.arange(len(first)), self.slot)
        return replace(self.take(first), member=member, due=due)

    @cached_property
    def partner_row(self) -> Integers:
        """The other member's row on the same occasion, or -1."""
        rows = np.full(self.n_slots, -1)
        rows[self.slot] = np.arange(len(self))
        return rows[self.slot ^ 1]

    def earlier_row(self, steps: int, of_partner: bool = False) -> Integers:
        """The person's or the partner's row so many occasions earlier by the calendar, or -1.

        Partners who answer at times of their own count their own rows.
        """
        if steps and not self.together and self.due is None:
            return self.latest_row(steps, of_partner, np.ones(len(self), bool))
        rows = pd.MultiIndex.from_arrays([self.person, self.clock])
        sought = pd.MultiIndex.from_arrays([self.person ^ of_partner, self.clock - steps])
        return rows.get_indexer(sought)

    def latest_row(self, steps: int, of_partner: bool, among: Mask) -> Integers:
        """The person's or the partner's row of that day, so many of those `among` back; or -1.

        0 steps give the latest, which may be of the same occasion.
        """
        rows = np.flatnonzero(among)
        if not len(rows):
            return np.full(len(self), -1)
        rows = rows[np.argsort(self.person[rows], kind="stable")]
        whose, n = self.person ^ of_partner, len(self)
        known, sought = (self.person * n + self.occasion)[rows], whose * n + self.occasion
        place = np.searchsorted(known, sought, "left" if steps else "right") - max(steps, 1)
        found = rows[place.clip(0)]
        is_theirs = (place >= 0) & (self.person[found] == whose) & (self.day[found] == self.day)
        return np.where(is_theirs, found, -1)

    @property
    def day(self) -> Integers:
        return self.clock // NIGHT if self.has_beeps else self.clock

    @property
    def beep(self) -> Integers:
        return self.clock % NIGHT if self.has_beeps else np.ones_like(self.clock)

    def days_of(self, whose: Integers) -> Integers:
        """A running number for each day of each person or couple."""
        day = self.day - self.day.min()
        return np.unique(whose * (day.max() + 1) + day, return_inverse=True)[1]

    def steadied(self, values: Floats) -> Floats:
        """Without the rounding noise, if that is all that changes within couples or persons."""
        return steadied(values, self.dyad, self.person)

    def take(self, rows: Selection | Mask) -> "Index":
        if rows is EVERY:
            return self
        return replace(
            self,
            dyad=self.dyad[rows],
            member=self.member[rows],
            clock=self.clock[rows],
            hours=None if self.hours is None else self.hours[rows],
            due=None if self.due is None else self.due[rows],
        )

    def at_times_of(self, other: "Index") -> "Index":
        """These couples and members, on the occasions of the other's rows."""
        kept = ("clock", "has_days", "has_beeps", "hours", "together")
        return replace(self, **{name: getattr(other, name) for name in kept})

    def without_empty_dyads(self) -> "Index":
        kept, dyad = np.unique(self.dyad, return_inverse=True)
        if len(kept) == len(self.dyads):
            return self
        index = replace(self, dyad=dyad, dyads=self.dyads[kept], members=self.members[kept])
        if self.identity is None or self.identity_labels is None:
            return index
        return index.with_identity(self.identity[kept], self.identity_labels)

    def with_identity(self, numbers: Integers, labels: pd.Index) -> "Index":
        """With these real persons, numbered anew from 0; with none if nobody is there twice."""
        present = numbers >= 0
        used, places = np.unique(numbers[present], return_inverse=True)
        if len(used) == len(places):
            return replace(self, identity=None, identity_labels=None)
        identity = np.full(numbers.shape, -1)
        identity[present] = places
        return replace(self, identity=identity, identity_labels=labels[used])

    def compositions(self, role: pd.Categorical) -> pd.Categorical:
        """Each couple's pair of roles, from the role in each row."""
        names = [*map(str, role.categories), "unknown"]
        pairs = np.full((len(self.dyads), 2), len(names) - 1)
        pairs[self.dyad, self.member] = role.codes
        kinds, codes = np.unique(np.sort(pairs), axis=0, return_inverse=True)
        return pd.Categorical.from_codes(codes, [f"{names[a]}–{names[b]}" for a, b in kinds])

    def person_label(self, person: int) -> str:
        return self.person_labels(np.array([person]))[0]

    def person_labels(self, persons: Integers) -> list[str]:
        dyads = self.dyads[persons // 2].tolist()
        if self.individuals:
            return [str(name) for name in dyads]
        names = zip(dyads, self.members.flat[persons], strict=True)
        return [f"{dyad}:{member}" for dyad, member in names]

    def real_person_labels(self, persons: Integers) -> list[str]:
        """The names behind numbers of `real_person`."""
        if self.identity_labels is None:
            return self.person_labels(persons)
        return self.identity_labels[persons].tolist()
