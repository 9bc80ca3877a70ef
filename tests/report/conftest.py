import pytest

from tests.report import browser as chromium


@pytest.fixture(scope="session")
def browser():
    with chromium.start() as browser:
        yield browser
