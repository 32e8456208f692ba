import math
import re

import pytest

from workbench.cli.reading.law import MOST_CHARACTERS, parse_law


@pytest.mark.parametrize(
    ("text", "name", "mean", "variance"),
    [
        ("norm(0, 1)", "norm", 0, 1),
        (" norm ", "norm", 0, 1),
        ("stats.norm(-1.5, scale=2)", "norm", -1.5, 4),
        ("scipy.stats.expon(scale=1/4)", "expon", 0.25, 0.0625),
        ("binom(n=36, p=1/6)", "binom", 6, 5),
        ("randint(1, 7)", "randint", 3.5, 35 / 12),
        ("uniform(-1/2, +1)", "uniform", 0, 1 / 12),
        ("truncnorm(0, inf)", "truncnorm", math.sqrt(2 / math.pi), 1 - 2 / math.pi),
    ],
)
def test_scipy_laws(text, name, mean, variance):
    law = parse_law(text).law
    assert law.dist.name == name
    assert (law.mean(), law.var()) == pytest.approx((mean, variance))


@pytest.mark.parametrize(
    ("text", "law", "labels"),
    [
        ("normal", "normal", set()),
        ("[1/4, 0.75]", [0.25, 0.75], set()),
        ("{-1: 1/2, 1: 1/2}", {-1: 0.5, 1: 0.5}, set()),
        ("{'heads': 0.4, 'tails': 0.6}", {"heads": 0.4, "tails": 0.6}, {"heads", "tails"}),
        ("{0: 0.5, '1+': 0.5}", {"0": 0.5, "1+": 0.5}, {"0", "1+"}),
    ],
)
def test_written_out_laws(text, law, labels):
    written = parse_law(text)
    assert (written.law, written.labels) == (law, labels)


def test_multinomial():
    written = parse_law("multinomial(10, p=[1/4, 1/4, 1/2])")
    assert written.law.mean().tolist() == [2.5, 2.5, 5]
    assert written.row_length == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "syntax"),
        ("norm(0, 1", "never closed"),
        ("nrom(0, 1)", "close names: norm"),
        ("normal(0, 1)", "norm(mean, sd)"),
        ("kstest(1, 2)", "not a distribution"),
        ("norm(0, 1).rvs(3)", "not a distribution"),
        ("binom(10)", "binom takes n, p, loc (optional)"),
        ("norm(0, 1, 2)", "norm takes"),
        ("norm(0, loc=1)", "norm takes"),
        ("norm(sd=1)", "norm takes"),
        ("norm(**{'loc': 1})", "norm takes"),
        ("norm(0, 9**9**9)", "not a number"),
        ("norm([0, 1])", "not a number"),
        ("norm(True)", "not a number"),
        ("norm(0, 1/0)", "division by zero"),
        pytest.param(f"norm(0, {10**400})", "too large", id="huge"),
        ("[1/6] * 6 if 1 else 0", "none of the forms"),
        ("{heads: 1}", "needs quotes"),
        ("{1: 0.5, 1.0: 0.5}", "twice"),
        ("multinomial(10, [0.5, 0.2])", "sums to 0.7"),
        ("multinomial(10, [])", "sums to 0"),
        ("multinomial(2.5, [0.5, 0.5])", "whole number"),
        ("kstwo(1000000000)", "limit of 10,000"),
        ("binom(1e18, 0.5)", "n is past its limit"),
        pytest.param("-" * 50_000 + "1", "nested", id="deep"),
        pytest.param("norm(" + "1+" * 2_000 + "1)", "nested", id="long sum"),
    ],
)
def test_a_refusal_gives_the_cause_and_what_is_allowed(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)) as error:
        parse_law(text)
    assert "A law is one of" in str(error.value)
    assert len(str(error.value)) < 1_000


def test_a_law_is_never_run(tmp_path):
    marker = tmp_path / "marker"
    for text in ("open({!r}, 'w')", "norm(open({!r}, 'w'))", "[open({!r}, 'w')]"):
        with pytest.raises(ValueError, match="cannot read --law"):
            parse_law(text.format(str(marker)))
    assert not marker.exists()


def test_a_long_law_is_refused():
    with pytest.raises(ValueError, match="the limit is 65,536"):
        parse_law("[" + "0," * MOST_CHARACTERS + "1]")
