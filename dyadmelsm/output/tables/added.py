"""The table of the variables that were added in PyMC."""

from dyadmelsm.output.tables.grids import Entry
from dyadmelsm.output.tables.wording import TableWords


def added_entries(wording: TableWords) -> list[Entry]:
    table, labels = wording.fitted.results.added_summary(wording.fitted.prob), wording.labels
    return [
        Entry(
            "added",
            rank=0,
            section="",
            label=labels.get(name)
            or labels.get(row["term"], row["term"]) + name.removeprefix(row["term"]),
            key=(name,),
            role=None,
            signed=row["p_direction"] >= 0,
        ).with_numbers(row)
        for name, row in table.to_dict("index").items()
    ]
