"""The groupings of persons who belong to several dyads."""

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Integers
from dyadmelsm.data.index import Index
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.scope import Levels
from dyadmelsm.formula.syntax import Node


def _grouping(name: str) -> Term:
    return Term.of(Node("added", name, text=name))


FOCAL, ACTOR, PARTNER = _grouping("focal"), _grouping("actor"), _grouping("partner")


def across_dyads(index: Index) -> dict[Term, Levels]:
    """Each row's real person and real partner; and its focal person, if one member is that."""
    if index.identity is None or index.identity_labels is None:
        return {}
    identity, labels = index.identity.copy(), index.identity_labels
    # The only row of a dyad may carry the id of the focal person, who did not answer.
    dyads, absent = np.nonzero(identity < 0)
    named = pd.Series(range(len(labels)), labels).groupby(level=0).first()
    found = named.reindex(index.members[dyads, 1 - absent].astype(str)).fillna(-1).to_numpy(int)
    unknown = (found < 0) | (found == identity[dyads, 1 - absent])
    identity[dyads, absent] = np.where(unknown, len(labels) + np.arange(len(dyads)), found)
    labels = labels.append(pd.Index([f"{dyad}:unknown" for dyad in index.dyads[dyads]]))

    def levels(member: Integers | int) -> Levels:
        return Levels(identity[index.dyad, member], labels)

    groups = {ACTOR: levels(index.member), PARTNER: levels(1 - index.member)}
    if len(index.shared_members) == 1:
        groups[FOCAL] = levels(index.shared_members[0])
    return groups
