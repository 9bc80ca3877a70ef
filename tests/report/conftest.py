import pytest

from tests.report import browser as chromium


@pytest.fixture(scope="module")
def browser():
    with chromium.start() as browser:
        yield browser
