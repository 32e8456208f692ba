"""A pytest plug-in: fixed seeds, one alpha for the whole run, and saved reports.

It stands outside `workbench`, so that a run which never uses it imports nothing of ours.
"""

import hashlib
import re
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_workbench.validator import Validator

_USERS, _IS_USER = pytest.StashKey[int](), pytest.StashKey[bool]()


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
    if not 1e-50 <= (alpha := config.getoption("workbench_alpha")) < 1:
        raise pytest.UsageError(f"--workbench-alpha must be from 1e-50 to below 1, but is {alpha}")


def pytest_itemcollected(item: pytest.Item) -> None:
    """Before -k and -m deselect any, so that those do not change a verdict."""
    item.stash[_IS_USER] = is_user = "validator" in getattr(item, "fixturenames", ())
    item.config.stash[_USERS] = item.config.stash.get(_USERS, 0) + is_user


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


@pytest.fixture
def validator(request: pytest.FixtureRequest) -> Validator:
    """`check`, `compare` and `audit`, which assert a pass, with this test's seed and alpha."""
    if not request.node.stash.get(_IS_USER, False):
        pytest.fail("name validator as an argument, so that its share of alpha is set aside")
    config = request.config
    # Not the folders, which depend on where pytest is started.
    name = request.node.path.name + request.node.nodeid.partition("::")[2]
    seed = int(_digest(f"{config.getoption('workbench_seed')}:{name}"), 16) // 2
    return Validator(seed, config.getoption("workbench_alpha") / config.stash[_USERS])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    result, folder = (yield), item.config.getoption("workbench_reports")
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
