import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_results import made_results, made_run
from markdown_it import MarkdownIt
from support import PROJECT, cli, refusal

from sceneviews.experiments.pairing import paired_difference
from sceneviews.reporting.markup import document

LABELS = np.arange(400) % 2


def wrong_on(rows):
    return np.where(np.isin(np.arange(400), rows), 1 - LABELS, LABELS)


def test_pairing_finds_a_small_gain_that_separate_intervals_miss():
    made_run("old", LABELS, wrong_on(range(200)), "ab")
    made_run("new", LABELS, wrong_on(range(188)), "ab")
    text = cli("compare", "old", "new").out
    assert re.search(r"new +better than +old +400 +\+3\.00 +\+1\.\d to \+4\.\d", text), text


def test_the_paired_interval_resamples_the_locations_that_either_run_knows():
    """The whole gain is at one of 20 locations."""
    old = made_results(LABELS, wrong_on(range(200)), "ab")
    new = made_results(LABELS, wrong_on(range(20, 200)), "ab", groups={"location": [str(n // 20) for n in range(400)]})
    pair = paired_difference(old, new)
    assert (pair.difference, pair.low, pair.unit) == (0.05, 0, "location")


@pytest.mark.parametrize(("count", "verdict"), [(1, "not distinguishable"), (5, "not distinguishable"), (6, "better")])
def test_a_gain_at_very_few_locations_could_be_chance(count, verdict):
    groups = {"location": [str(number % count) for number in range(400)]}
    made_run("old", LABELS, wrong_on(range(200)), "ab", groups=groups)
    made_run("new", LABELS, LABELS, "ab", groups=groups)
    assert re.search(f"new +{verdict}", cli("compare", "old", "new").out)


def test_clips_are_matched_by_their_sound_in_any_order_and_under_any_name():
    sounds, predicted = [f"hash {number}" for number in range(400)], wrong_on(range(100))
    first = made_results(LABELS, predicted, "ab", audio=sounds)
    reordered = made_results(1 - LABELS[:49:-1], 1 - predicted[:49:-1], "BA", audio=sounds[:49:-1])
    pair = paired_difference(first, reordered)
    assert (len(pair.units), pair.difference, pair.low, pair.high) == (350, 0, 0, 0)
    assert paired_difference(first, made_results(LABELS, LABELS, "ab", audio=[f"{s}!" for s in sounds])) is None


def test_clips_that_only_share_a_name_are_not_paired():
    made_run("a", LABELS, LABELS, "ab")
    made_run("b", np.sort(LABELS), LABELS, "ab")
    made_run("c", wrong_on([1, 2, 3]), LABELS, "ab")
    text = cli("compare", "a", "b", "c").out
    assert "b shares no test clips" in text and "a and c disagree on the true class of 3 clips" in text


def test_runs_of_the_first_release_compare():
    with zipfile.ZipFile(PROJECT / "tests/stored/0.1.0.zip") as archive:
        archive.extractall()
    text = cli("compare", "runs/nap", "runs/folds").out
    assert re.search(r"runs/folds +not distinguishable from +runs/nap +9 +-11\.11", text), text


def test_what_is_no_run_is_refused():
    made_run("a", LABELS, LABELS, "ab")
    assert "at least two" in refusal("compare", "a") and "nowhere" in refusal("compare", "a", "nowhere")
    made_run("b", LABELS, LABELS, "a")
    assert "damaged" in refusal("compare", "a", "b")
    Path("b/clips.json").write_text("{}")
    assert "damaged" in refusal("compare", "a", "b")


@given(st.text("\\`*_[]()<>|~$#&!;:/ab", min_size=1, max_size=12))
def test_text_stays_text_in_markdown(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(document([[["x"], [text]], text], "markdown"))
    found = [[(part.type, part.content) for part in token.children] for token in tokens if token.children]
    assert found == [[("text", "x")], [("text", text)], [("text", text)]]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("text", "[a] \\input{x} 5%_&|\\n\\x1b\\xe9"),
        ("markdown", r"\[a\] \\input{x} 5%\_&amp;\|\\n\\x1b\\xe9"),
        ("latex", r"{[}a] \textbackslash{}input\{x\} 5\%\_\&\textbar{}\textbackslash{}n\textbackslash{}x1b"),
    ],
)
def test_a_data_sets_name_stays_text(markup, expected):
    for folder in "ab":
        made_run(folder, LABELS, LABELS, "ab", "[a] \\input{x} 5%_&|\n\x1b\udce9")
    assert expected in cli("compare", "a", "b", "--format", markup).out


def test_columns_line_up_under_wide_letters_and_accents():
    assert document([[["雨の音", 1], ["cafe\u0301", 2]]], "text") == "雨の音   1\ncafe\u0301     2"
