import pytest

import COVIDSegLogic as engine


@pytest.fixture(scope="package")
def draft(phantom):
    return engine.segment(phantom[0]).draft
