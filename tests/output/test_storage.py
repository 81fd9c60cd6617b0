"""Saving and loading."""

import errno
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from generators import diary
from support import TESTS, couples, fit, model

import dyadmelsm as dm
from dyadmelsm.output.storage import format2
from dyadmelsm.output.storage.fingerprint import same_model
from dyadmelsm.output.storage.records import RECORDS

SAVED = TESTS / "saved"


@pytest.fixture(scope="module")
def fitted():
    frame = diary(0, couples=30, days=12, slope=0.3, scale_sd=0.3, missing=0.1)
    frame = frame.assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["day"], "D"),
        role=pd.Categorical(frame["role"].map({"F": "wömen/1", "M": "men"}), ["wömen/1", "men"]),
        dyad=frame["dyad"].map("{:03}".format),
        group=pd.Categorical((frame["group"] == "a") * 5, [5, 0]),
        note=[1, "mixed", None][:2] * (len(frame) // 2) + [None] * (len(frame) % 2),
    )
    formulas = (
        "y ~ within(x) + group + lag(y) + (1 | person)",
        "sigma ~ (1 | person)",
        "tau_mu ~ scale(c)",
    )
    return fit(couples(frame), *formulas, priors={"group": dm.Prior("TruncatedNormal", lower=-1)})


def test_a_loaded_fit_is_the_saved_one_and_needs_no_pickle(fitted, tmp_path, monkeypatch):
    fitted.save(tmp_path / "fit.nc")
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    loaded = dm.load(tmp_path / "fit.nc")
    monkeypatch.undo()
    pd.testing.assert_frame_equal(loaded.summary(), fitted.summary(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.effects(), fitted.effects(), check_exact=True)
    new = fitted.model.data.frame.head(30).assign(dyad="new")
    pd.testing.assert_frame_equal(
        *(f.predict(new.drop_duplicates(["role", "day"]), random_seed=1) for f in (loaded, fitted))
    )
    assert loaded.idata.identical(fitted.idata)
    assert (repr(loaded), repr(loaded.model)) == (repr(fitted), repr(fitted.model))
    loaded.save(tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


def test_opening_parses_builds_and_checks_nothing(fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    dm.load(tmp_path / "fit.nc")
    called = set()

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_name not in ("__hash__", "__eq__"):
            called.add(frame.f_globals.get("__name__", ""))

    sys.setprofile(note)
    try:
        dm.load(tmp_path / "fit.nc")
    finally:
        sys.setprofile(None)
    assert "dyadmelsm.output.storage.graph" in called
    rules = ("formula", "design", "io", "engines", "data.keys", "data.clock", "analysis.inter")
    assert not [name for name in called if name.removeprefix("dyadmelsm.").startswith(rules)]


def test_the_verdict_is_the_recorded_one(fitted, tmp_path, monkeypatch):
    fitted.save(tmp_path / "fit.nc")
    monkeypatch.setattr("dyadmelsm.engines.nuts.diagnostics.MIN_ESS", 10**6)
    assert dm.load(tmp_path / "fit.nc").diagnostics.ok


def test_xarray_reads_the_draws(fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        means = tree["posterior/parameter"].mean(["chain", "draw"]).to_series()
        assert tree.attrs["status"] == fitted.diagnostics.verdict
    assert means.to_dict() == pytest.approx(fitted.summary()["estimate"].to_dict())


def test_an_apim_is_one_again(tmp_path):
    apim = dm.APIM("y ~ x", couples(diary(0, couples=12, days=5)))
    apim.fit_reml().save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc").model
    assert loaded.variables == apim.variables
    # REML fitted predicted levels, but the model is the one that fit() would sample.
    assert "Predictors' own models" in repr(loaded)
    assert repr(loaded) == repr(apim)
    assert loaded.priors.equals(apim.priors)
    assert repr(loaded.update()) == repr(apim.update())


def test_transforms_keep_what_they_learned(tmp_path):
    frame = diary(0, couples=12, days=5)
    built = model(frame, "y ~ bs(x, df=4) + poly(v, 2) + scale(w) + (1 | dyad)").fit_reml()
    built.save(tmp_path / "fit.nc")
    new = frame.head(3)
    expected = built.predict(new)
    pd.testing.assert_frame_equal(dm.load(tmp_path / "fit.nc").predict(new), expected)


def test_damage_anywhere_is_refused_before_hdf5_sees_it(fitted, tmp_path, monkeypatch):
    path = tmp_path / "fit.nc"
    fitted.save(path)
    whole = path.read_bytes()
    monkeypatch.setattr(h5py, "File", lambda *_, **__: pytest.fail("HDF5 was asked."))
    rng = np.random.default_rng(0)
    places = [0, 9, len(whole) - 70, len(whole) - 1, *rng.integers(len(whole), size=8)]
    damaged = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    damaged += [b"", whole[:5000], whole[:-1], whole[:-72], whole + b"\n", b"dyad,y\n" * 50]
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(dm.DataError, match="damaged"):
            dm.load(path)


@pytest.mark.parametrize("change", ["format", "record", "field"])
def test_a_later_version_s_file_asks_for_an_upgrade(change, fitted, tmp_path, monkeypatch):
    encode = format2.graph.encode

    def later(*arguments):
        nodes, arrays = encode(*arguments)
        keys = next(node for node in nodes if node[0] == "Keys")
        if change == "record":
            keys[0] = "os.system"
        elif change == "field":
            keys[1]["__class__"] = None
        return nodes, arrays

    with monkeypatch.context() as patch:
        patch.setattr(format2, "FORMAT", 99 if change == "format" else format2.FORMAT)
        patch.setattr(format2.graph, "encode", later)
        patch.setattr(format2, "read", lambda _: None)
        fitted.save(tmp_path / "fit.nc")
    with pytest.raises(dm.DataError, match="Upgrade"):
        dm.load(tmp_path / "fit.nc")


def test_a_fit_that_cannot_be_read_back_replaces_nothing(fitted, tmp_path, monkeypatch):
    (tmp_path / "fit.nc").write_bytes(b"earlier")
    monkeypatch.setitem(RECORDS, "Keys", int)
    with pytest.raises(TypeError):
        fitted.save(tmp_path / "fit.nc")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
@pytest.mark.parametrize("name", ["fit.nc", "t.docx", "t.xlsx", "t.html"])
def test_a_full_disk_is_an_error_that_loses_nothing(name, fitted, tmp_path):
    import resource

    write = fitted.save if name == "fit.nc" else fitted.table().save
    write(tmp_path / name)
    earlier, limits = (tmp_path / name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) - 200, limits[1]))
    try:
        with pytest.raises(OSError, match=name) as raised:
            write(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [earlier]
    write(tmp_path / f"elsewhere_{name}")


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
@pytest.mark.parametrize("name", ["fit.nc", "t.md"])
def test_a_link_is_followed_and_permissions_stay(name, fitted, tmp_path):
    real, link = tmp_path / name, tmp_path / f"link_{name}"
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    (fitted.save if name == "fit.nc" else fitted.table)(link)
    assert link.is_symlink()
    assert real.stat().st_size > 0
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["x.xlsx", "x.csv", "x.pkl", "x.html"])
def test_a_fit_takes_no_other_format_s_ending(name, fitted, tmp_path):
    with pytest.raises(ValueError, match=r"\.nc"):
        fitted.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def _workbook(path, frame):
    """Its sheet is named as a table's is, so that only having been read can protect it."""
    frame.to_excel(path, sheet_name="1 wave", index=False)
    return path


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_no_output_lands_on_the_data_under_any_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = diary(1, couples=8, days=4)
    source = _workbook(tmp_path / "diary.xlsx", frame)
    joined = _workbook(
        tmp_path / "base.xlsx", pd.DataFrame({"dyad": frame["dyad"].unique(), "b": 1})
    )
    built = model(couples(source).join(joined), "y ~ x").fit_reml()
    os.symlink(source, "soft.xlsx")
    os.link(source, "hard.xlsx")
    os.symlink(source, "soft.nc")
    os.link(source, "hard.html")
    before = source.read_bytes()
    names = ["diary.xlsx", f"../{tmp_path.name}/diary.xlsx", "soft.xlsx", "hard.xlsx", "base.xlsx"]
    writes = [(write, n) for n in names for write in (built.table, built.table().save)]
    for write, name in [*writes, (built.save, "soft.nc"), (built.report, "hard.html")]:
        with pytest.raises(ValueError, match="holds your data"):
            write(name)

    built.save("fit.nc")
    assert b"diary.xlsx" not in (tmp_path / "fit.nc").read_bytes()
    program = "import dyadmelsm as dm; dm.load('fit.nc').table('diary.xlsx')"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "holds your data" in done.stderr
    assert source.read_bytes() == before


def test_only_a_workbook_of_tables_is_replaced(fitted, tmp_path):
    diary(2, couples=3, days=2).to_excel(tmp_path / "read_by_pandas.xlsx")
    with pytest.raises(ValueError, match="may hold your data"):
        fitted.table(tmp_path / "read_by_pandas.xlsx")
    fitted.table(tmp_path / "t.xlsx")
    fitted.table(tmp_path / "t.xlsx", which="random")
    assert (
        next(iter(pd.read_excel(tmp_path / "t.xlsx", None, engine="openpyxl")))
        == "1 Random effects"
    )


@pytest.mark.parametrize("dyadic", [True, False])
def test_nothing_private_travels_unless_it_is_kept(dyadic, tmp_path):
    frame = diary(0, couples=8, days=4)
    frame = frame.assign(
        person="secret name",
        email="secret@example.org",
        group=pd.Categorical(frame["group"], ["secret level", *frame["group"].unique()]),
    ).set_axis([f"secret row {n}" for n in range(len(frame))])
    frame.attrs["note"] = "secret note"
    grouping = "person" if dyadic else "dyad"
    built = model(couples(frame) if dyadic else frame, f"y ~ group + (1 | {grouping})").fit_reml()
    built.save(tmp_path / "fit.nc")
    assert b"secret" not in (tmp_path / "fit.nc").read_bytes()

    built.save(tmp_path / "fit.nc", keep=["email", "x"])
    assert (tmp_path / "fit.nc").read_bytes().count(b"secret") == 1
    data = dm.load(tmp_path / "fit.nc").model.data
    keys = {"dyad", "role", "day"} if dyadic else {"dyad"}
    assert set(data.frame if dyadic else data) == {*keys, "y", "group", "email", "x"}
    with pytest.raises(dm.DataError, match='Did you mean "email"'):
        built.save(tmp_path / "fit.nc", keep=["emial"])


@pytest.fixture(scope="module")
def with_later():
    frame = diary(3, couples=30, days=6)
    level = frame.groupby(["dyad", "role"])["y"].transform("mean")
    frame = frame.assign(later=level + np.sin(1e3 * level))
    return frame, fit(couples(frame), "y ~ (1 | person)")


def test_a_second_stage_takes_its_columns_as_data(with_later, tmp_path):
    frame, first = with_later
    first.save(tmp_path / "fit.nc")
    loaded, expected = dm.load(tmp_path / "fit.nc"), first.second_stage("later ~ mu")
    persons = frame[["dyad", "role", "later"]].drop_duplicates().iloc[::-1]
    for data in (frame, persons):
        found = loaded.second_stage("later ~ mu", data=data)
        pd.testing.assert_frame_equal(found, expected)
    for data, message in (
        (None, "as data="),
        (persons.drop(columns="dyad"), "whose rows"),
        (persons.drop(columns="role"), "differs between rows"),
        (persons.drop(columns="later"), "adds no column"),
    ):
        with pytest.raises(dm.DataError, match=message):
            loaded.second_stage("later ~ mu", data=data)


def test_a_plain_table_s_second_stage_is_that_of_its_individuals(with_later, tmp_path):
    frame = with_later[0].query("role == 'F'")
    fit(frame, "y ~ (1 | dyad)").save(tmp_path / "fit.nc")
    plain = dm.load(tmp_path / "fit.nc").second_stage("later ~ mu", data=frame).loc["mu"]
    individuals = fit(dm.DyadData(frame, person="dyad", day="day"), "y ~ (1 | person)")
    expected = individuals.second_stage("later ~ mu").loc["mu"]
    assert abs(plain["estimate"] - expected["estimate"]) < 0.25 * expected["std_error"]
    assert plain["std_error"] == pytest.approx(expected["std_error"], rel=0.2)


@pytest.mark.filterwarnings("ignore::dyadmelsm.errors.ConvergenceWarning")
def test_a_sequence_s_folder_holds_only_what_is_kept(tmp_path):
    data = couples(diary(0, couples=20, days=12, scale_sd=0.4).assign(email="secret@example.org"))
    sequence = dm.MELSMSequence(model(data, "y ~ (1 | person)", "sigma ~ (1 | person)"))
    for keep in (["email"], None):
        steps = sequence.fit(tmp_path, keep=keep, random_seed=1, progressbar=False)
        assert {b"secret" in path.read_bytes() for path in tmp_path.iterdir()} == {bool(keep)}
    assert steps.reused
    assert all("email" in step.model.data.frame for step in steps.values())


def test_a_changed_file_of_format_1_is_refused(tmp_path):
    path = tmp_path / "fit.nc"
    path.write_bytes((SAVED / "format1.nc").read_bytes())
    with h5py.File(path, "r+") as file:
        file["model/fingerprint"][1] += 0.001
    with pytest.raises(dm.DataError, match="changed or damaged"):
        dm.load(path)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(dm.DataError, match="not a saved fit"):
        dm.load(path)


def test_format_1_still_opens_whole():
    loaded = dm.load(SAVED / "format1.nc")
    for name, table in (
        ("summary", loaded.summary()),
        ("effects", loaded.effects()),
    ):
        stored = pd.read_csv(SAVED / f"format1_{name}.csv")
        assert table[["estimate", "lower"]].to_numpy() == pytest.approx(
            stored[["estimate", "lower"]].to_numpy(), abs=1e-7
        )
    assert loaded.model.priors.loc["x[F]", "prior"] == "Laplace(mu=0, b=1)"


@pytest.mark.parametrize(("factor", "same"), [(1 + 1e-12, True), (1 + 1e-6, False)])
def test_a_model_is_the_same_though_its_priors_were_rounded_otherwise(factor, same):
    built = model(couples(diary(0, couples=6, days=5)), "y ~ x")
    design, priors = built._design, built._priors
    first, *others = priors.each
    args = {key: factor * value for key, value in first.distribution.args.items()}
    moved = replace(first, distribution=replace(first.distribution, args=args))
    assert same_model(design, priors, design, replace(priors, each=(moved, *others))) == same
