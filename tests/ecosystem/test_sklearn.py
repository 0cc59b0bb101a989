import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.integrate import trapezoid
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import tdl
from tdl.sklearn import TouchstoneDensity

SMALL = "tailored_mixture(components=2)"


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    sizes = np.where(np.arange(60) % 10 == 0, np.nan, rng.normal(5, 1, 60))
    return pd.DataFrame(
        {"unit size": sizes, "visits": rng.poisson(1, 60), "kind": rng.choice(["tea", "jam"], 60)}
    )


@estimator_checks.parametrize_with_checks([TouchstoneDensity()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_feature_names_are_checked():
    estimator = TouchstoneDensity(model="kde")
    estimator_checks.check_dataframe_column_names_consistency("TouchstoneDensity", estimator)


def test_a_search_over_a_pipeline_has_finite_scores():
    grid = {"touchstonedensity__model": [f"tailored_mixture(components={n})" for n in (1, 4)]}
    pipeline = make_pipeline(StandardScaler(), TouchstoneDensity())
    search = GridSearchCV(pipeline, grid, cv=KFold(2, shuffle=True, random_state=0))
    one, four = search.fit(load_iris().data).cv_results_["mean_test_score"]
    assert -np.inf < one < four


def test_rounded_numbers_get_a_continuous_density():
    rows = np.random.default_rng(0).poisson(1, (80, 1))
    grid = np.linspace(-10, 15, 20_001)
    logs = TouchstoneDensity(model="kde(bandwidth=0.3)").fit(rows).score_samples(grid[:, None])
    assert np.isfinite(logs).all()
    assert trapezoid(np.exp(logs), grid) == pytest.approx(1, abs=1e-6)


def test_support_is_inferred_on_request(frame):
    estimator = TouchstoneDensity(model=SMALL, infer_support=True).fit(frame)
    with pytest.warns(tdl.TdlWarning, match="visits"):
        assert estimator.score(frame.assign(visits=0.5)) == -np.inf


def test_a_rare_level_of_a_categorical_dtype_may_be_held_out(frame):
    frame["kind"] = pd.Categorical(['5" rye', *frame["kind"][1:]])
    frame["first"] = frame.index == 0
    assert np.isfinite(cross_val_score(TouchstoneDensity(model=SMALL), frame, cv=2)).all()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_tables_give_what_pandas_gives(frame, convert):
    estimator = TouchstoneDensity(model=SMALL).fit(convert(frame))
    expected = TouchstoneDensity(model=SMALL).fit(frame).score_samples(frame)
    assert list(estimator.feature_names_in_) == list(frame)
    assert estimator.score_samples(convert(frame)) == pytest.approx(expected)


def test_whole_weights_count_as_repeated_rows(frame):
    counts = np.arange(len(frame)) % 3
    repeated = frame.loc[frame.index.repeat(counts)]
    estimator = TouchstoneDensity(model="kde(bandwidth=0.5)")
    numbers = ["visits"]
    expected = estimator.fit(repeated[numbers]).score(repeated[numbers])
    estimator.fit(frame[numbers], sample_weight=counts)
    assert estimator.score(frame[numbers], sample_weight=counts) == pytest.approx(expected)


def test_samples_have_the_form_of_the_input(frame):
    named = TouchstoneDensity(model=SMALL).fit(frame)
    assert list(named.sample(5)) == list(frame)
    assert named.sample(5, random_state=1).equals(named.sample(5, random_state=1))
    rows = TouchstoneDensity(model=SMALL).fit(frame.iloc[:, :2].to_numpy()).sample(7)
    assert (rows.shape, rows.dtype) == ((7, 2), np.float64)


def test_a_spec_chooses_columns_and_states_facts(frame):
    spec = "column kind, visits\ncolumn visits: integer(min=0)\nknown P(kind = tea) = 0.8"
    estimator = pickle.loads(pickle.dumps(TouchstoneDensity(spec=spec).fit(frame)))
    assert [column.kind for column in estimator.density_.columns] == ["category", "integer"]
    assert estimator.density_.ask("P(kind = tea)") == pytest.approx(0.8)
    rows = estimator.sample(5)
    assert rows.isna().all().tolist() == [True, False, False]
    assert np.isfinite(estimator.score(rows))


@pytest.mark.parametrize(
    ("touchstones", "name"),
    [("boxes(count=20)", "boxes"), (["boxes(count=20)"], "boxes"), ({"b": "boxes(count=20)"}, "b")],
)
def test_touchstones_are_named_for_the_objective(frame, touchstones, name):
    def fitted(seed):
        parameters = {"model": "sv_mixture", "objective": f"abs({name})", "random_state": seed}
        return TouchstoneDensity(touchstones, **parameters).fit(frame).density_.to_bytes()

    assert fitted(1) == fitted(1) != fitted(2)


def test_a_bad_parameter_is_a_value_error_with_a_hint(frame):
    with pytest.raises(ValueError, match="did you mean 'kde'"):
        TouchstoneDensity(model="kdee").fit(frame)


@pytest.mark.parametrize("infer_support", [False, True])
def test_every_fold_models_the_same_columns(infer_support):
    # Only rows from both halves show that `tag` repeats, and is no identifier.
    tags = [f"t{row % 300}" for row in range(600)]
    rows = pd.DataFrame({"x": np.sin(np.arange(600)), "serial": range(600), "tag": tags})
    estimator = TouchstoneDensity(model="kde(bandwidth=0.5)", infer_support=infer_support)
    for fold in (rows[:30], rows[:300], rows):
        assert [column.name for column in estimator.fit(fold).density_.columns] == list(rows)


@pytest.mark.parametrize(
    ("weights", "cause"), [([1, 2], "shape"), ([-1] * 60, "negative"), ([0] * 60, "zero")]
)
def test_bad_weights_are_refused(frame, weights, cause):
    with pytest.raises(ValueError, match=cause):
        TouchstoneDensity(model="kde").fit(frame, sample_weight=weights)
