import re
import shutil

import pytest

from workbench.course.grading.assignment import libraries_by_exercise

from browsing import OFFLINE, PATIENCE_MS
from support import optional_library, skip_outside_ci


@pytest.fixture
def libraries_of_the_exercise(name):
    """Skip a test whose exercise, `name`, imports a library that is missing."""
    for library in libraries_by_exercise()[name]:
        optional_library(library)


@pytest.fixture
def page():
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        skip_outside_ci("the browser test needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser, args=OFFLINE)
        page = chromium.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(PATIENCE_MS)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        yield page
        chromium.close()
