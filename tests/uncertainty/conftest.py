import warnings

import pytest


@pytest.fixture(autouse=True)
def _allow_poor_fits():
    """Many of these models are wrong on purpose, and simulated noise is unlucky now and then."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The residuals .*have|The reduced chi|There .* outlier")
        yield
