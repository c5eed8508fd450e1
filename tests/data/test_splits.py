import copy
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sceneviews.core.records import Clip, Corpus, Stretch
from sceneviews.data.protocol import make_protocol
from sceneviews.data.splits import Splits


def corpus_of(count=80, label=lambda n: "ab"[n % 2], fold=None, split=None, **groups):
    """Each argument gives a column's value from the row's number. Row n is on line n + 2."""
    clips = [
        Clip(
            f"{n}.wav",
            None,
            label(n),
            {name: value(n) for name, value in groups.items()},
            split and split(n),
            fold and fold(n),
            line=n + 2,
        )
        for n in range(count)
    ]
    return Corpus("", clips)


def protocol_of(corpus, groups_in_use=(), **settings):
    return make_protocol(corpus, [clip.id for clip in corpus.clips], Splits(**settings), groups_in_use)


def parted(protocol, place):
    """The places, given by row number, that lie on both sides of the test split or of validation."""
    (split,) = protocol.splits
    sides = [(split.train, split.test), *split.validation]
    assert len(sides) == 2 and len(split.test) >= 8
    return [name for fit, held in sides for name in set(map(place, fit)) & set(map(place, held))]


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 11), st.integers(0, 80)), min_size=6, max_size=60),
    st.integers(0, 9),
)
def test_no_split_or_fold_parts_a_location_or_copies_or_leaves_a_class_untrained(rows, seed):
    clips = [Clip(str(n), None, str(label), {"location": str(place)}) for n, (label, place, _) in enumerate(rows)]
    contents, values = [str(content) for *_, content in rows], np.array(rows)
    (split,) = Splits(seed=seed, validation_rounds=3).make(Corpus("", clips), contents)
    for whole, (fit, held) in [
        (range(len(rows)), (split.train, split.test)),
        *((split.train, pair) for pair in split.validation),
    ]:
        assert sorted([*fit, *held]) == list(whole)
        assert set(values[held, 0]) <= set(values[fit, 0])
        assert not any(set(values[fit, column]) & set(values[held, column]) for column in (1, 2))
    folds = Splits(seed=seed).folds(Corpus("", clips), contents, 3)
    assert all(len(set(zip(values[:, n], folds, strict=True))) == len(set(values[:, n])) for n in (1, 2))


def test_a_made_split_is_stratified():
    (split,) = protocol_of(corpus_of(220, lambda n: "rare" if n < 20 else "common")).splits
    assert ((split.test < 20).sum(), len(split.test)) == (4, 44)


def test_every_city_gives_its_share_of_each_class():
    corpus = corpus_of(120, city=lambda n: f"c{n // 40}", location=lambda n: f"{n % 2}-{n // 4}")
    (split,) = protocol_of(corpus).splits
    assert Counter((n % 2, n // 40) for n in split.test) == dict.fromkeys(product(range(2), range(3)), 4)


def test_rounds_of_validation_cover_the_training_clips_once():
    (split,) = protocol_of(corpus_of(103), validation_rounds=5).splits
    assert sorted(np.concatenate([held for _, held in split.validation])) == list(split.train)


@pytest.mark.parametrize(("count", "classes"), [(100, 4), (200, 100)])
def test_folds_are_even_and_stratified(count, classes):
    corpus = corpus_of(count, lambda n: str(n % classes))
    folds = Splits().folds(corpus, [clip.id for clip in corpus.clips], 5)
    assert np.bincount(folds).tolist() == [count // 5] * 5
    assert max(Counter(zip(folds, np.arange(count) % classes, strict=True)).values()) == max(1, count // classes // 5)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("groups", [{}, {"location": lambda n: f"place {n % 20}"}], ids=["clips", "locations"])
def test_clips_keep_their_side_as_data_is_added_and_sorted(groups, seed):
    def tested(count, order):
        corpus = corpus_of(count, lambda n: "abcd"[n % 4], **groups)
        corpus.clips = corpus.clips[::order]
        return {corpus.clips[row].id for row in protocol_of(corpus, seed=seed).splits[0].test}

    before = tested(100, 1)
    assert len(before) == 20 and tested(100, -1) == before
    assert len(before & tested(103, -1)) >= (20 if groups else 17)


def test_seeds_give_different_splits():
    assert len({tuple(protocol_of(corpus_of(), seed=seed).splits[0].test) for seed in range(4)}) == 4


def test_a_location_stays_whole_when_its_city_is_spelt_two_ways():
    corpus = corpus_of(location=lambda n: f"place {n // 4}", city=lambda n: ["Lisbon", "Lisboa"][n // 2 % 2])
    assert parted(protocol_of(corpus), lambda n: n // 4) == []


@pytest.mark.parametrize("filled", [0, 3, 79])
@pytest.mark.parametrize("column", ["recording", "site", "src_file"])
def test_a_sparse_location_does_not_hide_a_complete_column(column, filled):
    corpus = corpus_of(location=lambda n: f"spot {n}" if n < filled else "", **{column: lambda n: f"r{n // 4}"})
    protocol = protocol_of(corpus)
    assert parted(protocol, lambda n: n // 4) == [] and any(f"each {column}" in note for note in protocol.notes)


def test_the_note_names_clips_that_have_no_location():
    notes = protocol_of(corpus_of(location=lambda n: f"r{n // 4}" if n != 7 else "")).notes
    assert any("no location" in note and "line 9" in note for note in notes)


def test_a_given_split_is_checked_against_the_column_behind_a_sparse_location():
    corpus = corpus_of(
        split=lambda n: "test" if n > 61 else "train",
        location=lambda n: "gate" if n < 3 else "",
        recording=lambda n: f"r{n // 4}",
    )
    assert "both training and test: r15" in protocol_of(corpus).problems[0]


def test_cities_may_number_their_own_locations_but_one_slip_is_a_leak():
    numbered = corpus_of(city=lambda n: ["Oslo", "Rome"][n // 40], location=lambda n: str(n // 4 % 10))
    protocol = protocol_of(numbered, leave_out="city")
    assert not protocol.problems and any("different places" in note for note in protocol.notes)
    spelt = corpus_of(city=lambda n: ["Roma", "Rome"][n > 41], location=lambda n: str(n // 4))
    assert "locations are in both" in protocol_of(spelt, leave_out="city").problems[0]


def with_slip(slip, usual):
    return lambda n: slip if n == 7 else usual[n // 2 % len(usual)]


@pytest.mark.parametrize("slip", ["", "Osol", "#DIV/0!", "NaN", "-1"])
@pytest.mark.parametrize("settings", [{}, {"leave_out": "city"}])
def test_an_odd_city_is_named_by_its_line(slip, settings):
    (problem,) = protocol_of(corpus_of(city=with_slip(slip, ["Oslo", "Rome"])), **settings).problems
    assert "line 9" in problem


@pytest.mark.parametrize("slip", [None, "11", "#div/0!", "nan", "-1", "n/a"])
def test_an_odd_fold_is_named_by_its_line(slip):
    (problem,) = protocol_of(corpus_of(fold=with_slip(slip, "123"))).problems
    assert "line 9" in problem


@pytest.mark.parametrize(
    ("slip", "usual"), [("1.0", "12"), ("-1", "12"), ("nan", "12"), ("#N/A", "12"), ("prak", ["park", "bus"])]
)
def test_an_odd_label_is_named_by_its_line(slip, usual):
    (problem,) = protocol_of(corpus_of(label=with_slip(slip, usual))).problems
    assert f"{slip!r} (line 9)" in problem


def test_rare_classes_and_numbered_classes_are_no_slips():
    assert not protocol_of(corpus_of(label=lambda n: ["-1", "1"][n % 2])).problems
    assert not protocol_of(corpus_of(label=with_slip("class 11", ["class 1", "class 2"]))).problems
    protocol = protocol_of(corpus_of(label=with_slip("owl", ["park", "bus"])))
    assert not protocol.problems
    assert "no test clips, so no score covers them: owl" in protocol.notes[-1]


def test_a_one_clip_site_is_not_the_whole_test_set():
    (split,) = protocol_of(corpus_of(site=with_slip("x", ["north", "south"]))).splits
    assert len(split.test) >= 39


def test_one_training_clip_a_class_is_enough():
    protocol = protocol_of(corpus_of(split=lambda n: "train" if n < 2 else "test"))
    assert not protocol.problems and protocol.splits[0].validation == ()


@pytest.mark.parametrize(("sides", "trained"), [(["validation", "test"], 40), (["train", "validation"], 40)])
def test_two_given_sides_are_training_and_test(sides, trained):
    (split,) = protocol_of(corpus_of(split=lambda n: sides[n // 40])).splits
    assert split.train.tolist() == list(range(trained)) and len(split.test) == 40


def stretches(split=lambda n: None, files=10):
    return Corpus(
        "",
        [
            Clip(str(n), Path(f"{n % files}.wav"), "ab"[n // 40], {}, split(n), line=n + 2, stretch=Stretch(n, n + 1))
            for n in range(80)
        ],
    )


def test_stretches_of_one_file_stay_on_one_side():
    assert parted(protocol_of(stretches()), lambda n: n % 10) == []
    (problem,) = protocol_of(stretches(lambda n: "test" if n % 10 == 0 or n == 13 else "train")).problems
    assert "3.wav (line 5 and line 15)" in problem


def test_a_single_file_is_divided_only_on_request():
    assert "keep_together=none" in protocol_of(stretches(files=1)).problems[0]
    protocol = protocol_of(stretches(files=1), keep_together="none")
    assert not protocol.problems and "Stretches of one file are in both" in protocol.notes[-1]


def test_the_corpus_is_left_as_it_was():
    corpus = corpus_of(fold=with_slip(None, "12"), location=lambda n: str(n // 8))
    corpus.official, before = True, copy.deepcopy(corpus.clips)
    protocol = protocol_of(corpus)
    assert protocol.problems and protocol.notes and (corpus.clips, corpus.notes, corpus.problems) == (before, [], [])


@pytest.mark.parametrize("slip", ["hum.", "\N{FULLWIDTH LATIN SMALL LETTER H}um"])
def test_a_label_with_a_full_stop_or_wide_letters_is_no_new_class(slip):
    (problem,) = protocol_of(corpus_of(8, with_slip(slip, ["hum", "rain"]))).problems
    assert "line 9" in problem and "spelt in different ways" in problem


def test_a_class_that_is_only_tested_is_named_with_its_line():
    corpus = corpus_of(label=with_slip("owl", "ab"), split=lambda n: "test" if n < 16 else "train")
    assert protocol_of(corpus).problems == ["these classes have no training clips: owl (line 9)"]
