"""The report: true to its fit, whole in itself, and sound in a real browser."""

import json
import os
import re
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib import pyplot
from matplotlib.figure import Figure
from reading import ODD_COLUMN, ODD_ROLES, html_tables
from real_time_world import timed, world
from support import model

import dyadmelsm as dm
from dyadmelsm.output.latent_text import latent_sentences
from dyadmelsm.output.report import methods as drafts
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.wording import TableWords

DIARY = dm.load_data("diary").query("couple <= 30 and day <= 12")
DIARY = DIARY.assign(rating=(2 * DIARY["pa"]).round().clip(5, 9), high=(DIARY["pa"] > 3.5) * 1)
KEYS = {"dyad": "couple", "partner": "gender", "day": "day"}
DATA = dm.DyadData(DIARY, **KEYS)


def page_of(fit, path, **options):
    fit.report(path, **options)
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


@pytest.fixture(scope="module")
def fit(folder):
    """Loaded from a file, and with names that would be markup."""
    frame = DIARY.rename(columns={"stress": ODD_COLUMN})
    frame["gender"] = np.where(frame["gender"] == "man", *ODD_ROLES)
    built = model(
        dm.DyadData(frame, **KEYS),
        f"pa ~ lag(pa) + partner(`{ODD_COLUMN}`) + (1 | person)",
        "sigma ~ within(na) + (1 | person)",
        "tau_sigma ~ log(years)",
        priors={"sigma~within(na)": dm.Prior("Normal", mu=0.1, sigma=0.3)},
    )
    built.fit(tune=350, chains=3, random_seed=17, progressbar=False).save(folder / "fit.nc")
    return dm.load(folder / "fit.nc")


@pytest.fixture(scope="module")
def page(fit, folder):
    before = pyplot.get_fignums()
    found = page_of(fit, folder / "report.html")
    assert pyplot.get_fignums() == before
    return found


def test_a_loaded_fit_names_the_version_that_saved_it(page):
    assert f"a file that dyadmelsm {dm.__version__} saved" in page.find(id="versions").text


def test_the_page_has_every_section_and_the_fits_tables(fit, page):
    assert " ".join(section["id"] for section in page.select("section")) == (
        "tables figures methods sample model priors diagnostics checks versions"
    )
    assert html_tables(str(page.select_one("#tables"))) == html_tables(fit.table()._repr_html_())
    assert dm.__version__ in page.select_one("#versions").get_text()
    assert "NOT CONVERGED" not in page.get_text()


def test_the_sample_is_that_of_the_rows_used(page, tmp_path):
    def methods_after_checking(page, used, roles):
        row = next(row for row in html_tables(str(page.find(id="sample")))[0] if row[0] == "pa")
        expected = used.groupby("gender")["pa"].agg(["mean", "std", "min", "max"]).loc[roles]
        assert list(map(float, row[1:])) == pytest.approx(expected.to_numpy().ravel(), abs=0.005)
        methods = page.select_one("#methods").get_text()
        assert f"{len(used):,} observations from 60 persons in 30 couples" in methods
        return methods

    assert "We dropped" not in methods_after_checking(page, DIARY, ["woman", "man"])
    both = DIARY[DIARY.groupby(["couple", "day"])["pa"].transform("size") == 2]
    complete = page_of(model(DATA, "pa ~ partner(stress)").fit_reml(), tmp_path / "report.html")
    methods = methods_after_checking(complete, both, ["man", "woman"])
    assert f"We dropped {len(DIARY) - len(both)} incomplete rows" in methods


@pytest.mark.parametrize("kind", ["datetime64[s]", "str"])
def test_dates_as_a_predictor_are_described_as_the_days_they_count(kind, tmp_path):
    dates = pd.Timestamp("2024-01-20") + pd.to_timedelta(DIARY["day"] + DIARY["couple"], "D")
    data = dm.DyadData(DIARY.assign(day=dates.astype(kind)), **KEYS)
    page = page_of(model(data, "pa ~ day").fit_reml(), tmp_path / "report.html")
    row = next(row for row in html_tables(str(page.find(id="sample")))[0] if row[0] == "day")
    days = DIARY["day"] - DIARY.groupby("couple")["day"].transform("min")
    expected = days.groupby(DIARY["gender"]).agg(["mean", "std", "min", "max"])
    expected = expected.loc[["man", "woman"]].to_numpy().ravel()
    assert list(map(float, row[1:])) == pytest.approx(expected, abs=0.005)


def test_the_methods_tell_of_this_fit(fit, page):
    methods, table = page.select_one("#methods").get_text(), fit.summary()
    for phrase in (
        "We centred pa (lag 1) on the latent person mean",
        "All correlations among a couple's 4 effects were estimated",
        "For the log scale, the log SDs of the effects by person were predicted by years (log)",
        "allowed to correlate",
        "Missing values were integrated out",
        "own choice were Normal(mu=0.1, sigma=0.3) for slopes of na (within person) on the log",
        "Within-person terms of na were deviations from the person's latent mean",
        f"dyadmelsm, version {dm.__version__}",
        f"3 chains of {fit.idata.posterior.sizes['draw']:,} draws after 350 warm-up",
        "seed 17",
        f"R-hat was {table['r_hat'].max():.3f}",
        f"{table['ess_bulk'].min():,.0f} (bulk)",
    ):
        assert phrase in methods
    for phrase in ("exchangeable", "censored", "conditional", "Residuals followed"):
        assert phrase not in methods


@pytest.mark.parametrize("outcomes", ["y", "yz"])
@pytest.mark.parametrize("by_day", [False, True])
def test_the_methods_say_when_lags_are_centred_on_the_day(outcomes, by_day):
    frame = world(1, couples=6)
    data = timed(frame.assign(z=np.random.default_rng(0).normal(size=len(frame))))
    means = (f"{y} ~ lag({y}) + (1 | person){' + (1 | person:day)' * by_day}" for y in outcomes)
    built = dm.Model(dm.Formula(*means), data)
    said = " ".join(latent_sentences(built._design, str))
    assert ("person mean, plus the random intercept by person:day." in said) == by_day
    assert ("latent level of each person:day too" in str(built)) == by_day


def test_the_methods_give_each_priors_scale_and_what_the_checks_found(fit, page):
    methods, priors = page.select_one("#methods").get_text(), fit.model.priors["prior"]
    for prior in priors[priors.index.str.match(r"Intercept|sd\(Intercept")]:
        assert prior in methods
    table = fit.prior_sensitivity().table
    flagged = table["flagged"].sum()
    assert (f"{flagged} of {len(table)} parameters" if flagged else "no parameter sens") in methods
    rows = html_tables(str(page.find(id="checks")))[0][1:]
    missed = [row[0] for row in rows if row[-1] == "yes"]
    assert all(name in methods for name in missed)
    assert ("failed to reproduce" in methods) == bool(missed)


def test_further_results_and_labels_reach_the_page(tmp_path):
    formula = "rating ~ within(stress) + between(stress) + within(na) + relsat"
    with pytest.warns(UserWarning):
        fit = model(DATA, formula).fit_reml()
    labels = {"rating": "mood", "stress": "strain", "relsat": "happiness", "man": "husband"}
    results = {"Own contrast": fit.hypothesis("relsat[man] > 0")}
    results["Own figure"] = fit.plot.coefficients(ax=Figure())
    page = page_of(fit, tmp_path / "r.html", labels=labels, results=results)
    further = page.find(id="further")
    assert "Own contrast" in further.text and further.img["alt"] == "Own figure"
    assert f"{results['Own contrast']['estimate'].iloc[0]:.2f}".lstrip("-") in further.table.text
    numbers = re.findall(r"Table (\d+)\.", page.text)
    assert numbers == [str(n + 1) for n in range(len(numbers))]
    for sentence in (
        "terms of strain were deviations from the person's latent mean",
        "terms of na were deviations from the person's observed mean",
        "We entered happiness without centring",
        "Answers ran from 5 to 9, and were treated as continuous",
        "The package warned: “Persons differ in their level of mood",
    ):
        assert sentence in page.find(id="methods").text
    for as_typed in page.select(".code, #model dl"):
        as_typed.decompose()
    assert (
        re.findall(rf".{{0,30}}\b(?:{'|'.join(labels)})\b.{{0,30}}", page.body.get_text(" ")) == []
    )


def test_one_occasion_has_no_word_of_time():
    once = dm.DyadData(DIARY.query("day == 1"), dyad="couple", partner="gender")
    fit = dm.APIM("pa ~ stress", once).fit_reml()
    text = " ".join(drafts.methods(TableWords(Reported.of(fit._results, 0.95, None))))
    assert re.findall(r"(?i)\b(?:day|daily|diary|occasion|lag|observation)\w*", text) == []


def test_an_unconverged_fit_of_a_rating_scale_says_all_that(tmp_path):
    built = model(DATA, "rating ~ na + (1 | person)", bounds=(5, 9), distinguishable=False)
    with pytest.warns(dm.ConvergenceWarning):
        fit = built.fit(draws=40, tune=60, chains=2, random_seed=1, progressbar=False)
    page = page_of(fit, tmp_path / "r.html")
    for part in page.select("header, #diagnostics, #methods, #tables figure"):
        assert "NOT CONVERGED" in part.get_text()
    assert "needs at least 100 draws" in page.select_one("#checks").get_text()
    methods = page.select_one("#methods").get_text()
    for phrase in ("steps of 1", "at 5 and 9 were treated as censored", "exchangeable"):
        assert phrase in methods


@pytest.mark.parametrize(
    ("make", "options", "said", "unsaid"),
    [
        (
            lambda: model(DATA, "pa ~ within(partner(pa)) + shared(na) + (1 | person)").fit_reml(),
            {},
            ["(REML)", "Kenward–Roger", "is conditional", "fixed at zero", "shared (na)"],
            ["allowed to correlate", "prior", "Satterthwaite"],
        ),
        (
            lambda: model(DIARY, "pa ~ gender + (1 | couple) + (1 | day)").fit_reml(),
            {"ddf": "satterthwaite", "prob": 0.9},
            ["Satterthwaite", "90% confidence", "30 levels of couple", 'level of gender is "man"'],
            ["Kenward", "Members", "partner"],
        ),
        (
            lambda: model(DATA, "high ~ na + (1 | dyad)", family="bernoulli").fit_ml(points=1),
            {},
            ["binary (1 against 0)", "logit link", "Laplace", "t tests on 29 df"],
            ["Residuals", "Gauss"],
        ),
        (
            lambda: model(DATA, "high ~ na + (1 | dyad)", family="bernoulli").fit_gee(),
            {},
            ["population-averaged", "robust, from 30 clusters", "Mancl", "and t tests whose df"],
            ["random effects", "mixed"],
        ),
    ],
)
def test_the_methods_of_likelihood_fits(make, options, said, unsaid, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        page = page_of(make(), tmp_path / "r.html", **options)
    methods = page.select_one("#methods").get_text()
    assert [phrase for phrase in said if phrase not in methods] == []
    assert [phrase for phrase in unsaid if phrase in methods] == []
    assert not page.select("#priors")


def test_a_bad_path_is_refused_before_any_work(fit, tmp_path):
    with pytest.raises(ValueError, match=r"\.html"):
        fit.report(tmp_path / "r.docx")
    with pytest.raises(FileNotFoundError, match="Create it first"):
        fit.report(tmp_path / "absent" / "r.html")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def browser(page, folder):
    from selenium import webdriver

    binary = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (binary and driver):
        stop = pytest.fail if os.environ.get("DYADMELSM_REQUIRE_BROWSER") else pytest.skip
        stop("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in (*flags, f"user-data-dir={folder / 'profile'}"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.get("about:blank")
        chrome.get_log("performance")
        chrome.get((folder / "report.html").as_uri())
        yield chrome


def test_the_browser_loads_it_without_errors_or_requests(browser):
    assert browser.get_log("browser") == []
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    asked = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    addresses = {each["request"]["url"] for each in asked}
    assert {url for url in addresses if not url.startswith("data:")} == {browser.current_url}
    widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert len(widths) >= 6
    assert min(widths) > 300


def test_the_browser_shows_odd_names_as_text(browser):
    assert browser.execute_script("return document.scripts.length") == 0
    for section in ("sample", "model", "priors", "tables", "methods"):
        text = browser.find_element("id", section).text
        assert all(name in text for name in (ODD_COLUMN, *ODD_ROLES)), section


@pytest.mark.parametrize("font", ["", "serif", "sans-serif"])
@pytest.mark.parametrize(("width", "media"), [(360, "screen"), (670, "print")])
def test_nothing_is_wider_than_a_phone_or_a_printed_page(browser, width, media, font):
    """Also where the reader lacks Times, and the browser takes a wider font."""
    browser.execute_script(
        "for (const t of document.querySelectorAll('table')) t.style.fontFamily = arguments[0]",
        font,
    )
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
    page = "document.documentElement"
    assert browser.execute_script(f"return {page}.scrollWidth - {page}.clientWidth") == 0
