"""Objects show the same in a terminal and in Jupyter, and users' text stays text."""

import re
from html.parser import HTMLParser

import pytest
from figure_support import DIARY, rough_fit

import dyadmelsm as dm

NAME = "<script>$a$&amp;"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += f" {data}"


def words(text):
    """Without the rules that a terminal draws with hyphens."""
    return {word for word in text.split() if not re.fullmatch("--+", word)}


@pytest.fixture(scope="module")
def shown():
    frame = DIARY.rename(columns={"stress": NAME}).replace({"woman": "<script>"})
    data = dm.DyadData(frame, dyad="couple", partner="gender", day="day")
    model = dm.Model(dm.Formula(f"pa ~ `{NAME}` + (1 | person)", "sigma ~ (1 | person)"), data)
    simple = dm.Model(f"pa ~ `{NAME}` + (1 | person)", data)
    fit, reml = rough_fit(model), simple.fit_reml()
    plan = dm.power(
        f"y ~ `{NAME}` + (1 | person)",
        dyads=[10, 20],
        days=4,
        effects={f"`{NAME}`": 0.3},
        replicates=5,
        cores=1,
        random_seed=1,
        progressbar=False,
    )
    return {
        "description": data.describe(),
        "model": model,
        "APIM": dm.APIM(f"pa ~ `{NAME}`", data),
        "sequence": dm.MELSMSequence(model),
        "fit": fit,
        "likelihood fit": reml,
        "summary": fit.summary(),
        "diagnostics": fit.diagnostics,
        "likelihood diagnostics": reml.diagnostics,
        "check": fit.prior_sensitivity(),
        "comparison": dm.compare(
            {NAME: reml, "none": dm.Model("pa ~ (1 | person)", data).fit_ml()}
        ),
        "power": plan,
    }


def test_html_says_what_the_text_says_and_holds_no_tag_of_the_users(shown):
    for name, each in shown.items():
        page = Page(each._repr_html_())
        assert "script" not in page.tags, name
        assert words(page.text) == words(repr(each)), name
        assert "<script>" in page.text or name == "likelihood diagnostics", name


def test_a_failed_fit_says_so_in_html(shown):
    for name in ("fit", "summary", "diagnostics", "check"):
        assert "NOT CONVERGED" in Page(shown[name]._repr_html_()).text


def test_the_plots_list_themselves(shown):
    assert {"lines(),", "coefficients(),"} <= words(repr(shown["fit"].plot))
