import numpy as np
import pytest
import torch

from sceneviews import CrossedViews, GroupViews, NuisanceViews, Scaling
from sceneviews.core.records import EmbeddingSet
from sceneviews.views.groups import styles


def stem_set():
    """The background's class means differ along axis 0 and the foreground's along axis 1.

    Axis 2 varies within classes.
    """
    torch.manual_seed(0)
    labels, axes = torch.arange(90) % 3, torch.eye(8)
    noise = 9 * (torch.arange(90) % 2)[:, None] * axes[2] + 1e-2 * torch.randn(90, 8)
    stems = {"background": labels[:, None] * axes[0] + noise, "foreground": labels[:, None] * axes[1] + noise}
    return EmbeddingSet({"mixture": torch.randn(90, 8) + 5, **stems}, labels, {"city": np.array(["a", "b"] * 45)})


@pytest.mark.parametrize(("basis", "removed"), [("class_means", [0, 1]), ("pca", [2, 2])])
def test_each_view_loses_the_other_stems_direction(basis, removed):
    data = stem_set()
    views = NuisanceViews(basis=basis).fit(data).transform(EmbeddingSet({"mixture": data.mixture}))
    for view, axis in zip(views, removed, strict=True):
        expected = (data.mixture - data.mixture.mean(0)).index_fill(1, torch.tensor(axis), 0)
        torch.testing.assert_close(view, expected, atol=0.03, rtol=0)


def test_a_count_past_the_rank_is_capped_and_recorded():
    summary = NuisanceViews(0, 150).fit(stem_set()).summary()
    assert summary["foreground_components"] == {"asked": 150, "used": 2}
    assert summary["background_components"] == {"asked": 0, "used": 0}
    assert "capped at 2" in summary["notes"][0]


def test_a_sample_of_stems_has_so_many_of_each_class():
    labels = np.array([0] * 10 + [1] * 3)
    assert np.bincount(labels[NuisanceViews(stems_per_class=4).to_separate(labels)]).tolist() == [4, 3]


def ragged():
    """A row is (class, city, noise). City 2 has no clip of class 1."""
    sizes = {(0, 0): 6, (0, 1): 2, (0, 2): 1, (1, 0): 3, (1, 1): 4}
    rows = torch.tensor([[*cell, take] for cell, size in sizes.items() for take in range(size)]).float()
    return EmbeddingSet({"mixture": rows}, rows[:, 0].long(), {"city": rows[:, 1].long().numpy().astype(str)})


@pytest.mark.parametrize("sharing", [0, 0.5])
def test_rows_line_up_by_class_and_no_label_is_invented(sharing):
    scheme = GroupViews(sharing=sharing).fit(data := ragged())
    filled, rows = scheme.line_up(data, np.random.default_rng(0))
    assert torch.equal(filled.mixture[: len(data)], data.mixture)
    assert torch.equal(filled.mixture[:, 0].long(), filled.labels)  # Mixup stayed inside a class,
    assert filled.mixture[:, 1].tolist() == filled.groups["city"].astype(float).tolist()  # and inside a city.
    assert rows.shape == (3, 12 / (1 - sharing)) and (filled.labels[rows] == filled.labels[rows[0]]).all()
    own = (filled.mixture[:, 1][rows] == torch.arange(3)[:, None]).float().mean(1)
    assert own.tolist() == [1 - sharing, 1 - sharing, (1 - sharing) / 2]
    assert scheme.summary()["rows_before_and_after_mixup"] == {"0": [9, 12], "1": [6, 12], "2": [1, 6]}


def test_crossed_views_need_no_city_at_prediction():
    scheme = CrossedViews().fit(data := stem_set())
    assert scheme.names_ == ["a/foreground", "a/background", "b/foreground", "b/background"]
    found, expected = (
        scheme.transform(EmbeddingSet({"mixture": data.mixture})),
        NuisanceViews().fit(data).transform(data),
    )
    assert torch.equal(torch.stack(found), torch.stack(expected * 2))


def test_a_groups_style_is_its_offset_and_scale_not_its_mix_of_classes():
    torch.manual_seed(0)
    labels, groups = torch.arange(40_000) % 2, torch.arange(40_000) // 20_000
    rows = torch.randn(40_000, 1) * (1 + groups[:, None]) + 3 * groups[:, None]
    offsets, scales = styles(rows, labels, groups)
    assert (scales[1] / scales[0]).item() == pytest.approx(2, abs=0.15)
    assert abs(torch.diff(((rows - offsets[groups]) / scales[groups]).view(2, -1).mean(1)).item()) < 1e-4
    labels = (torch.rand(40_000) < 0.1 + 0.8 * groups).long()
    offsets, scales = styles(torch.randn(40_000, 1) + 5 * labels[:, None], labels, groups)
    assert offsets.abs().max() < 0.1 and (scales - 1).abs().max() < 0.03


def test_restyled_copies_keep_their_class_and_take_other_cities_offsets():
    labels, cities = torch.arange(200) % 2, torch.arange(200) // 100
    rows = torch.stack([10.0 * labels, 10.0 * cities], 1) + 0.1 * torch.randn(200, 2, generator=torch.manual_seed(0))
    data = EmbeddingSet({"mixture": rows}, labels, {"city": cities.numpy().astype(str)})
    filled, _ = GroupViews(restyle=2).fit(data).line_up(data, np.random.default_rng(0))
    sounds_like = (filled.mixture / 10).round().long()
    assert len(filled) == 600 and torch.equal(sounds_like[:, 0], filled.labels)
    assert 0.4 < (sounds_like[200:, 1] != cities.repeat(2)).float().mean() < 0.6


@pytest.mark.parametrize(("unit", "size"), [("range", 0.5), ("deviation", 1.5**0.5)])
def test_scaling_roots_only_what_is_never_negative(unit, size):
    rows = torch.tensor([[0.0, -1, 3], [1, 0, 3], [4, 1, 3]])
    scaled = Scaling(unit).fit(data := EmbeddingSet({"mixture": rows})).transform(data).mixture
    torch.testing.assert_close(scaled, torch.tensor([[-1.0, -1, 0], [0, 0, 0], [1, 1, 0]]) * size)


def test_scaling_ignores_a_feature_of_rounding_errors_even_if_one_loud_clip_stirs_it():
    rows = torch.zeros(100, 2)
    rows[:, 0], rows[0, 1] = torch.linspace(0, 1, 100), 0.03
    data = EmbeddingSet({"mixture": rows}, resolution=0.01)
    assert Scaling().fit(data).transform(data).mixture.any(0).tolist() == [True, False]
