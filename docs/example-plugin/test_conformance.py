import pytest
from tdl_example import KMeans, Moments, Piqp

from tdl.testing import checks


@pytest.mark.parametrize("check", checks(Moments(), KMeans(), Piqp()), ids=str)
def test_conformance(check):
    check()
