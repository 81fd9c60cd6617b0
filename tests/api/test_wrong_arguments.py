"""Every call on the API page answers a wrong argument with an error of our own."""

import dis
import inspect
import re
import traceback
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import TESTS, couples

import dyadmelsm as dm

PAGE = (TESTS.parent / "docs" / "api.md").read_text("utf-8")
PACKAGE = Path(dm.__file__).parent
FRAME = diary(0, couples=10, days=5).assign(z=lambda f: f["dyad"] % 4)
DATA = couples(FRAME)
MODEL = dm.Model("y ~ x * z + (1 | person)", DATA)
FIT = MODEL.fit_reml()
POSTERIOR = dm.load(TESTS / "saved" / "format1.nc")
SEQUENCE = dm.MELSMSequence(
    MODEL.update(dm.Formula("y ~ x + (1 | person)", "sigma ~ (1 | person)"))
)
OBJECTS = (DATA, MODEL, dm.APIM("y ~ x", DATA), SEQUENCE, FIT, POSTERIOR, FIT.plot, FIT.table())
# What a call needs, by the name of its argument. Any other gets None.
USUAL = {
    "formula": "y ~ x + (1 | person)",
    "main": "y ~ x",
    "source": FRAME,
    "other": FRAME,
    "data": DATA,
    "model": MODEL,
    "larger": MODEL,
    "fits": {"a": FIT, "b": FIT},
    "text": "x[F] = 0",
    "x": "x",
    "y": "y",
    "items": ["x", "y"],
    "names": ["x", "y"],
    "name": "score",
    "dyads": 10,
}


def public_calls():
    """Each function, constructor and method, with its class."""
    for kind, path, is_returned in re.findall(r"auto(class|function):: ([\w.]+)(\(\))?", PAGE):
        public = resolve_name(path)
        if kind == "function":
            yield path, None, public
            continue
        for name, member in inspect.getmembers(public, inspect.isroutine):
            is_public = not name.startswith("_") or (name == "__init__" and not is_returned)
            is_ours = getattr(member, "__module__", "") or ""
            is_inner = is_ours.startswith("dyadmelsm.display") or (
                is_returned and inspect.ismethod(member)
            )
            if is_public and is_ours.startswith("dyadmelsm") and not is_inner:
                yield f"{public.__name__}.{name}", public, member


def arguments_of(call):
    every = inspect.signature(call).parameters.values()
    return [
        x for x in every if x.name != "self" and x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)
    ]


CALLS = {name: (owner, call) for name, owner, call in public_calls() if arguments_of(call)}


def held(owner):
    """An object of that class, if there is one that is quick to make."""
    return next((each for each in OBJECTS if isinstance(each, owner)), None)


def can_run(name):
    """Without an object to call it on, only the check of a method's arguments can be run."""
    owner, call = CALLS[name]
    return not owner or name.endswith("__init__") or inspect.ismethod(call) or held(owner)


def error_of(name, /, **wrong):
    owner, call = CALLS[name]
    needed = {x.name: USUAL.get(x.name) for x in arguments_of(call) if x.default is x.empty}
    if name.endswith("__init__"):
        call = owner
    elif owner and not inspect.ismethod(call):
        call = partial(call, held(owner))
    try:
        call(**needed | wrong)
    except Exception as error:
        return error
    return None


def is_ours(error):
    """Whether a `raise` in the package made it, and not Python or a library."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    was_raised = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return was_raised and Path(code.co_filename).is_relative_to(PACKAGE)


def slips(default):
    """What is wrong for an argument with this default, whatever its annotation says."""
    if isinstance(default, bool):
        return ["False", None, 0.5]
    if isinstance(default, int | float):
        return [str(default), [default]]
    return [3.5, {"a": MODEL}] if isinstance(default, str) else []


def test_the_page_lists_the_calls():
    assert {"dyadmelsm.compare", "Model.__init__", "Fit.report", "Plots.lines"} <= set(CALLS)
    listed = set(re.findall(r":: dyadmelsm\.(\w+)", PAGE))
    assert set(dm.__all__) <= listed


def test_every_call_checks_its_arguments():
    bare = [name for name, (_, call) in CALLS.items() if not hasattr(call, "checks_arguments")]
    assert bare == [], "Decorate the function, or the method's class, with @checks_arguments."


@pytest.mark.filterwarnings("ignore")
def test_a_wrong_type_gets_our_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    foreign = []
    for name, (_, call) in CALLS.items():
        for argument in arguments_of(call):
            for wrong in (object(), *slips(argument.default)):
                error = error_of(name, **{argument.name: wrong})
                is_open = re.search(r"\b(Any|object|Target)\b(?!\])", str(argument.annotation))
                if (can_run(name) or not is_open) and not (error and is_ours(error)):
                    foreign.append((name, argument.name, wrong, error))
    assert not foreign, "\n".join(map(str, foreign))


@pytest.mark.filterwarnings("ignore")
def test_a_misspelt_choice_gets_our_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    foreign = []
    for name, (_, call) in CALLS.items():
        if can_run(name):
            # Any text names a folder, and the call would then run for long.
            for argument in (x for x in arguments_of(call) if x.name != "folder"):
                error = error_of(name, **{argument.name: "misspelt"})
                if error and not is_ours(error):
                    foreign.append((name, argument.name, traceback.format_exception(error)[-2:]))
    assert not foreign, "\n".join(map(str, foreign))


@pytest.mark.filterwarnings("ignore")
def test_a_misspelt_keyword_is_named():
    errors = {name: error_of(name, misspelt=1) for name in CALLS}
    assert {n: e for n, e in errors.items() if not (is_ours(e) and "misspelt" in str(e))} == {}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT.table(labels="x"), 'In table(), labels must be a dict of strings, not "x".'),
        (lambda: FIT.summary("0.9"), 'prob must be a number, not "0.9". Leave out the quotes.'),
        (lambda: FIT.summary(standardized=True), 'Did you mean "standardised"?'),
        (lambda: FIT.slopes(), "slopes() takes x, at"),
        (lambda: FIT.slopes(FRAME["x"]), "Pass the column's name."),
        (lambda: dm.compare({"a": MODEL}), 'not {"a": a model}. Fit it first'),
        (lambda: dm.compare([FIT, FIT]), "Pass the fits by name"),
        (lambda: dm.maximal_model(FIT), "Pass fit.model."),
        (lambda: MODEL.informed_by(FIT), "must be a Bayesian fit, not a likelihood fit"),
        (lambda: dm.APIM("y ~ x", FRAME), "pass dm.DyadData(frame"),
        (lambda: dm.Model("y ~ x", None), "not None"),
        (lambda: dm.power("y ~ x", 9, roles=2), "roles must be a list of strings"),
        (lambda: dm.power("y ~ x", 9, predictors={"x": {"sd": "1"}}), "must be a number"),
    ],
)
def test_the_error_names_the_cause_and_the_remedy(call, message):
    with pytest.raises(dm.ArgumentError, match=re.escape(message)):
        call()


@pytest.mark.parametrize(
    "call",
    [
        partial(FIT.bootstrap, 10),
        partial(dm.compare, {"a": FIT, "b": FIT}),
        partial(MODEL.simulate, FIT),
        MODEL.fit,
        POSTERIOR.predict,
    ],
)
def test_a_negative_seed_is_refused(call):
    with pytest.raises(ValueError, match="random_seed must be a whole number from 0 up, not -1"):
        call(random_seed=-1)


def test_what_stands_for_the_right_type_is_taken():
    assert str(FIT.table(digits=np.int64(3))) == str(FIT.table(digits=3))
    assert str(FIT.table(labels=pd.Series({"x": "Stress"}))) == str(
        FIT.table(labels={"x": "Stress"})
    )
    for columns in ("x", pd.Index(["x"]), np.array(["x"]), iter(["x"])):
        assert repr(DATA.describe(columns)) == repr(DATA.describe(["x"]))


def test_a_warning_points_at_the_users_line():
    with pytest.warns(UserWarning, match="priors") as caught:
        MODEL.update(priors="rast-ferrer").fit_reml()
    assert caught[0].filename == __file__
