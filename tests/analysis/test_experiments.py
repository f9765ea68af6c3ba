"""The experiment files of published studies, filled with synthetic samples."""

from pathlib import Path

import pytest

from pqlab import Experiment
from pqlab_analysis import build_published_table, render_figures
from pqlab_analysis.schema import AXES

EXPERIMENTS_DIRECTORY = Path(__file__).parents[2] / "experiments"


@pytest.fixture
def simulate_experiment(make_study):
    def build_study(file_name):
        experiment = Experiment.from_file(EXPERIMENTS_DIRECTORY / file_name)
        experiment.validate_report_specs()
        return make_study(
            *(cell.columns for cell in experiment.cells),
            variants=experiment.describe_variants(),
            variant_origins=experiment.variant_origins,
            figures=experiment.figures,
            published=experiment.published,
        )

    return build_study


@pytest.mark.parametrize("file_name", ["paper.toml", "paper-today.toml"])
def test_paper_experiment_renders_six_figures(simulate_experiment, file_name):
    figures = render_figures(simulate_experiment(file_name))
    assert {f"fig{number}" for number in range(1, 7)} <= set(figures)


def test_every_published_value_has_a_measured_value(simulate_experiment):
    published_table = build_published_table(simulate_experiment("paper.toml"))
    assert published_table.ours.notna().all()
    published_times_ms = published_table[published_table.unit == "ms"].published_low
    assert list(published_times_ms) == [2364, 4644, 7093, 10178, 6010, 8883, 12378]


def test_paquin_experiment_compares_36_published_values(simulate_experiment):
    published_table = build_published_table(simulate_experiment("studies/paquin-2020.toml"))
    assert len(published_table.drop_duplicates(["conditions", "quantity"])) == 36
    assert published_table.ours.notna().all()


def test_defaults_that_footnotes_omit_equal_the_catalog_defaults(tmp_path):
    (tmp_path / "defaults.toml").write_text('variants = ["classical"]')
    (cell,) = Experiment.from_file(tmp_path / "defaults.toml").cells
    axis_defaults = {name: axis.default for name, axis in AXES.items() if axis.default is not None}
    assert len(axis_defaults) > 1
    assert axis_defaults.items() <= cell.columns.items()
