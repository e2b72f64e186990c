"""Published figures, to the digits given, through the command line."""

import json

import pytest

from tests.support import acinar


@pytest.fixture
def statistics(shared_data):
    return shared_data / "statistics"


def answer(*arguments):
    done = acinar("validate", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_two_pathologists_of_zurich(statistics):
    columns = "--reference", "patho1_class", "--prediction", "patho2_class_primary+patho2_class_secondary"
    table = statistics / "zurich-two-pathologists.csv"
    found = answer("agreement", table, *columns, "--scale", "score", "--pattern-codes", "1,2,3")
    assert round(found["qwk"], 6) == 0.710839
    assert found["qwk_ci"][0] < found["qwk"] < found["qwk_ci"][1]


@pytest.mark.parametrize(("arm", "qwk"), [("unassisted", 0.771198), ("assisted", 0.854702)])
def test_twenty_pathologists_of_steiner(statistics, arm, qwk):
    found = answer("readers", statistics / f"steiner2020-{arm}.csv", "--no-header", "--samples", 200)
    assert (found["cases"], len(found["readers"]), round(found["mean_pairwise_qwk"], 6)) == (240, 20, qwk)


def test_van_dyke_reader_study(statistics):
    found = answer("mrmc", statistics / "vandyke.csv")
    assert [round(mean, 6) for mean in found["means"].values()] == [0.897037, 0.940837]
    covariances = [round(found[name], 10) for name in ("var", "cov1", "cov2", "cov3")]
    assert covariances == [0.0008022883, 0.0003466137, 0.0003440748, 0.0002390284]
    assert [round(found[name], 6) for name in ("f", "df", "p")] == [4.456319, 15.259675, 0.051666]
    assert [round(end, 7) for end in found["ci"]] == [-0.0879595, 0.0003589]
    assert round(found["difference"], 6) == round(0.897037 - 0.940837, 6)


def test_aggc22(statistics):
    found = answer("masks", statistics / "aggc22/truth", statistics / "aggc22/prediction", "--samples", 200)
    assert [round(found["dice"][value], 6) for value in "12345"] == [0.916797, 0.868604, 0.775252, 0.191170, 0.965369]
    assert round(found["aggc22"], 6) == 0.706123
