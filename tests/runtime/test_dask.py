import pytest
from distributed import Client, LocalCluster

from tests.support import NO_DETECTORS, call, predictions_of, run, summary_of


@pytest.mark.parametrize(
    ("app", "options"), [("smri", ("--classifiers", "lr", "--scope", "site")), ("eyetrack", NO_DETECTORS)]
)
def test_two_workers_give_the_same_results_as_a_local_run(study, tmp_path, app, options):
    options = ("group", "--folds", 2, "--permutations", 1, *options)
    assert call(app, study, tmp_path / "local", *options) == 0
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        run(
            f"bids-asd-{app}",
            study,
            tmp_path / "dask",
            *options,
            "--skip-bids-validation",
            "--dask-scheduler",
            cluster.scheduler_address,
        )
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert predictions_of(tmp_path / "dask").equals(predictions_of(tmp_path / "local"))
    assert summary_of(tmp_path / "dask") == summary_of(tmp_path / "local")
