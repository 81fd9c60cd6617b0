"""What a file may hold is frozen in schema.json. To refresh it: python tests/saved/test_saved_schema.py"""

import json
from pathlib import Path

from dyadmelsm.output.storage import records
from dyadmelsm.output.storage.kinds import KINDS

FROZEN = Path(__file__).with_name("schema.json")
REQUIRED = "(required)"


def schema():
    found = {f"kind {name}": {} for name in KINDS}
    for name in records.NAMES:
        defaults = {key: repr(value) for key, value in records.defaults(name).items()}
        found[name] = {key: defaults.get(key, REQUIRED) for key in records.field_names(name)}
    return found


def breaking_changes(then, now):
    for name, fields in then.items():
        if name not in now:
            yield f"{name} is gone"
            continue
        yield from (f"{name}.{key} is gone" for key in fields.keys() - now[name].keys())
        for key, default in now[name].items():
            if key not in fields and default == REQUIRED:
                yield f"{name}.{key} is new and has no default"
            elif fields.get(key, default) not in (default, REQUIRED):
                yield f"{name}.{key} has another default"


def test_the_schema_is_the_frozen_one():
    then, now = json.loads(FROZEN.read_text("utf-8")), schema()
    broken = list(breaking_changes(then, now))
    assert not broken, f"Saved fits would not open, so this needs a migration: {broken}"
    assert now == then, (
        "The schema has grown. This needs a migration unless each new default gives earlier files "
        "the meaning that they had. If it does, run: python tests/saved/test_saved_schema.py"
    )


def test_each_kind_of_breaking_change_is_noticed():
    then = {"A": {"gone": "1", "moved": "1", "eased": REQUIRED}, "B": {}}
    now = {"A": {"moved": "2", "eased": "0", "new": REQUIRED, "optional": "0"}, "C": {}}
    found = {change.split()[0] for change in breaking_changes(then, now)}
    assert found == {"A.gone", "A.moved", "A.new", "B"}


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in schema().items()]
    FROZEN.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
