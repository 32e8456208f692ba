"""A pytest plug-in: fixed seeds, one alpha for the whole run, and saved reports.

The run's alpha is divided evenly among the tests that use the `validator` fixture, and each test
divides its share among its calls. The chance of any false alarm is at most the sum of the shares,
which is at most alpha.

pytest loads the plug-in in every run. It stands outside `workbench`, so that a run which never uses
the fixture does not import the library.
"""

import hashlib
import re
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_workbench.validator import Validator

#: How many collected tests use the fixture, and whether one test does.
_TESTS_USING_FIXTURE = pytest.StashKey[int]()
_USES_FIXTURE = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("workbench", "the sampler validator")
    group.addoption(
        "--workbench-alpha",
        type=float,
        default=1e-6,
        metavar="P",
        help="the most that the chance of any false alarm in the whole run may be (1e-6)",
    )
    group.addoption(
        "--workbench-seed", default="0", metavar="TEXT", help="changes every test's seed"
    )
    group.addoption(
        "--workbench-reports", type=Path, metavar="DIR", help="save each failure's HTML report here"
    )


def pytest_configure(config: pytest.Config) -> None:
    alpha = config.getoption("workbench_alpha")
    if not 1e-50 <= alpha < 1:
        raise pytest.UsageError(f"--workbench-alpha must be from 1e-50 to below 1, but is {alpha}")


def pytest_itemcollected(item: pytest.Item) -> None:
    """Count the tests that share alpha.

    This runs before -k and -m deselect any test, so those options do not change a verdict.
    """
    uses_fixture = "validator" in getattr(item, "fixturenames", ())
    item.stash[_USES_FIXTURE] = uses_fixture
    stash = item.config.stash
    stash[_TESTS_USING_FIXTURE] = stash.get(_TESTS_USING_FIXTURE, 0) + int(uses_fixture)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


@pytest.fixture
def validator(request: pytest.FixtureRequest) -> Validator:
    """Offer `check`, `compare`, `audit` and `sweep`, asserting a pass at this test's alpha."""
    if not request.node.stash.get(_USES_FIXTURE, False):
        pytest.fail("name validator as an argument, so that its share of alpha is set aside")
    config = request.config
    # The seed comes from the names of the file and the test. The folders are left out, since they
    # depend on where pytest is started. Halving makes the seed fit a signed 32-bit integer.
    name = request.node.path.name + request.node.nodeid.partition("::")[2]
    seed = int(_digest(f"{config.getoption('workbench_seed')}:{name}"), 16) // 2
    return Validator(seed, config.getoption("workbench_alpha") / config.stash[_TESTS_USING_FIXTURE])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """If a test failed on a report's assertion, save that report in --workbench-reports."""
    result = yield
    folder = item.config.getoption("workbench_reports")
    report = getattr(call.excinfo and call.excinfo.value, "workbench_report", None)
    if folder and report is not None and result.failed:
        name = re.sub(r"[^\w-]+", "_", item.name, flags=re.ASCII)[:100]
        path = item.config.invocation_params.dir / folder / f"{name}-{_digest(item.nodeid)}.html"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            report.save(path)
            result.sections.append(("workbench report", f"Saved as {path}"))
        except OSError as error:
            result.sections.append(("workbench report", f"Not saved: {error}"))
    return result
