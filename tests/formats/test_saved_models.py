"""Models saved in each released format still open, and give the answers that they gave then.

The files in the numbered folders are never regenerated.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tdl


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parent.glob("*/*.tdlm")),
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_a_saved_model_answers_as_it_did(path):
    kept = json.loads(path.with_name("answers.json").read_text())[path.stem]
    density = tdl.load(path)
    assert path.stem.startswith(density.about.family)
    for answer in density.answers(kept["answers"]):
        expected = kept["answers"][answer.query]
        if isinstance(expected, str):
            assert answer.value.isoformat() == expected
        else:
            assert answer.value == pytest.approx(expected, rel=1e-9, abs=2 * answer.error)
    np.testing.assert_allclose(
        density.logpdf(pd.DataFrame(kept["rows"])), kept["logpdf"], rtol=1e-9
    )
