import numpy as np

from vicinal.evaluation import SequenceKFold


def test_sequences_stay_whole(runs):
    table = runs(7, 20)[0].sample(frac=1, random_state=0)
    splits = list(SequenceKFold(3, sequence="trip").split(table))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(140))
    for train, test in splits:
        assert set(table.trip.iloc[train]).isdisjoint(table.trip.iloc[test])


def test_a_list_is_split_by_its_groups():
    sequences = [np.zeros((n, 2)) for n in (3, 5, 2, 4)]
    tests = [test.tolist() for _, test in SequenceKFold(2).split(sequences, groups=list("abba"))]
    assert sorted(tests) == [[0, 3], [1, 2]]
