import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from support import RATE, cli, refusal, relative_error, scene, write_audio

import sceneviews
from sceneviews.evaluation.similarity import si_snr
from sceneviews.separation import products, stems, thresholding

SOLVERS = ["svd", "eigh", "products", "tracking"]


def planted(rows=60, columns=80, seed=0):
    random = np.random.default_rng(seed)
    low_rank = random.normal(size=(rows, 3)) @ random.normal(size=(3, columns))
    return low_rank, random.normal(0, 10, (rows, columns)) * (random.random((rows, columns)) < 0.04)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(60, 80), (80, 60)])
def test_rpca_recovers_planted_parts(solver, shape):
    low_rank, sparse = planted(*shape)
    found = sceneviews.rpca(low_rank + sparse, solver=solver, tolerance=1e-7)
    assert found.converged
    assert relative_error(found.low_rank, low_rank) < 1e-4
    assert relative_error(found.sparse, sparse) < 1e-4


@pytest.mark.parametrize("lower", [thresholding.by_eigh, products.by_products])
@pytest.mark.parametrize("threshold", [0.5, 1e-2, 1e-4])
def test_fast_thresholding_equals_the_svd(lower, threshold):
    left, _, right = torch.linalg.svd(torch.randn(2, 40, 70, generator=torch.manual_seed(0)), full_matrices=False)
    matrices = left * torch.logspace(0, -5, 40) @ right
    assert relative_error(lower(matrices, threshold), thresholding.by_svd(matrices.double(), threshold)) < 1e-3


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_ones_with_one_spike(solver, scale):
    spike = torch.zeros(5, 10)
    spike[2, 3] = 1
    found = sceneviews.rpca((1 + spike) * scale, solver=solver, tolerance=1e-6)
    torch.testing.assert_close(found.low_rank / scale, torch.ones(5, 10), atol=1e-3, rtol=0)
    torch.testing.assert_close(found.sparse / scale, spike, atol=1e-3, rtol=0)


@pytest.mark.parametrize("solver", ["svd", "eigh", "products"])
def test_each_matrix_converges_on_its_own(solver):
    from sceneviews.separation.rpca import _SOLVERS, _Problem, _solve

    batch = torch.tensor(np.stack([sum(planted()), np.zeros((60, 80)), np.random.default_rng(1).random((60, 80))]))
    together = _solve(batch, _SOLVERS[solver], _Problem(1.0, 1e-4, 100))  # As a GPU runs it: in one batch.
    assert len(set(together.iterations.tolist())) == 3
    for number, matrix in enumerate(batch):
        alone = sceneviews.rpca(matrix, solver=solver)
        assert alone.iterations == together.iterations[number]
        torch.testing.assert_close(alone.sparse, together.sparse[number])


def test_too_few_iterations_are_reported():
    found = sceneviews.rpca(sum(planted()), max_iterations=2)
    assert found.iterations == 2 and not found.converged


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tall_matrix_needs_only_thin_factors(solver):
    matrix = torch.rand(500_000, 6, generator=torch.manual_seed(0))  # A square factor would take a terabyte.
    assert sceneviews.rpca(matrix, solver=solver, max_iterations=2).low_rank.shape == matrix.shape


@pytest.mark.parametrize("matrix", [np.ones(3), np.ones((0, 3)), [[1, np.nan]], [[1, 2], [3]]])
def test_rpca_refuses_what_is_not_a_matrix(matrix):
    with pytest.raises(sceneviews.SceneviewsError):
        sceneviews.rpca(matrix)


@pytest.mark.parametrize("mask", ["binary", "soft", "none"])
def test_a_hum_is_background_and_a_burst_foreground(mask):
    time = np.arange(4 * RATE) / RATE
    hum = 0.1 * np.sin(2 * np.pi * np.array([[250], [500], [750], [1250], [2000]]) * time).sum(0)
    burst = 0.3 * np.sin(2 * np.pi * 3000 * time) * np.exp(-(((time - 2) / 0.03) ** 2))
    found = sceneviews.separate(hum + burst, mask=mask, sparsity=3)
    inside = slice(1024, -1024)
    assert si_snr(found.foreground[inside], burst[inside]) > 15 > si_snr((hum + burst)[inside], burst[inside]) + 25
    assert relative_error(found.foreground + found.background, hum + burst) < (1e-3 if mask == "none" else 1e-5)


def test_silence_has_silent_stems_and_leaves_its_batch_alone(two_threads):
    clip = scene(440, 0)
    found = sceneviews.separate(np.stack([0 * clip, clip]))
    assert not found.foreground[0].any() and not found.background[0].any()
    assert si_snr(found.foreground[1], sceneviews.separate(clip).foreground) > 50


@pytest.mark.parametrize("samples", [1, 80, 4000])
def test_short_clips_keep_their_length(samples):
    clip = scene(440, 0)[:samples]
    assert relative_error(sum(sceneviews.separate(clip)), clip) < 1e-5


def test_long_audio_is_joined_without_seams(monkeypatch):
    monkeypatch.setattr(stems, "_PIECE_FRAMES", 400)
    hum = 0.2 * np.sin(2 * np.pi * 500 * np.arange(50 * RATE) / RATE)
    found = sceneviews.separate(hum, sparsity=3)
    assert relative_error(sum(found), hum) < 1e-5
    assert found.foreground[2048:-2048].abs().max() < 2e-3  # A piece's own edges reach 0.05.


@pytest.mark.parametrize(("name", "mask"), [("yifen_2_01", "binary"), ("titon_2_07", "none")])
def test_stems_match_the_matlab_code(reference, name, mask):
    def read(part):
        return soundfile.read(reference / f"reference/rpca/{name}_{part}.wav")[0]

    for stem, found in sceneviews.separate(read("mixture"), mask=mask)._asdict().items():
        inside = slice(1024, min(len(found), len(read(stem))) - 1024)
        assert si_snr(found[inside], read(stem)[inside]) >= 30


def test_fast_stems_match_the_float64_svd(reference):
    clip = soundfile.read(reference / "data/tut2018_sample/audio/airport-barcelona-1-25-a.flac", frames=192_000)[0]
    exact = sceneviews.separate(clip, solver="svd", precision="float64", tolerance=1e-7)
    for solver in ("tracking", "eigh", "products"):
        assert si_snr(torch.stack(sceneviews.separate(clip, solver=solver)), torch.stack(exact)).min() >= 40, solver


def test_the_command_writes_stems_and_keeps_earlier_ones():
    for folder, pitch in (("a", 300), ("b", 900)):
        write_audio(f"in/{folder}/same.wav", scene(pitch, 0))
    write_audio("in/only.flac", scene(500, 0))
    assert cli("separate", "in", "--out", "stems").status == 0
    for source, name in (("a/same.wav", "a/same"), ("b/same.wav", "b/same"), ("only.flac", "only")):
        parts = [soundfile.read(f"stems/{name}_{stem}.wav")[0] for stem in ("foreground", "background")]
        assert relative_error(sum(parts), soundfile.read(f"in/{source}")[0]) < 1e-5
    assert "--overwrite" in refusal("separate", "in", "--out", "stems")


def test_one_bad_file_does_not_stop_the_others():
    write_audio("in/good.wav", scene(300, 0))
    Path("in/bad.wav").write_text("not audio")
    assert "bad.wav: not readable" in refusal("separate", "in", "--out", "stems")
    assert sorted(path.name for path in Path("stems").iterdir()) == ["good_background.wav", "good_foreground.wav"]


def test_stems_never_replace_an_input():
    for name in ("a.wav", "a_foreground.wav"):
        write_audio(f"in/{name}", scene(300, 0))
    before = Path("in/a_foreground.wav").read_bytes()
    assert "is an input" in refusal("separate", "in", "--out", "in", "--overwrite")
    assert Path("in/a_foreground.wav").read_bytes() == before


def test_a_name_that_is_not_utf_8_gets_its_stems():
    write_audio("in/plain.wav", scene(300, 0))
    os.rename(b"in/plain.wav", b"in/caf\xe9.wav")
    assert cli("separate", "in", "--out", os.fsdecode(b"\xe9t\xe9")).status == 0
    assert sorted(os.listdir(b"\xe9t\xe9")) == [b"caf\xe9_background.wav", b"caf\xe9_foreground.wav"]


def test_clips_that_did_not_converge_are_reported(monkeypatch):
    clips = np.stack([scene(300, 0), 0 * scene(300, 0)])
    assert sceneviews.Separator(max_iterations=3).with_convergence(clips)[1].tolist() == [False, True]
    write_audio("in/busy.wav", clips[0])
    write_audio("in/quiet.wav", clips[1])
    assert "converge" not in cli("separate", "in", "--out", "stems").out
    monkeypatch.setattr(stems, "rpca", lambda matrices, **_: sceneviews.rpca(matrices, max_iterations=3))
    said = cli("separate", "in", "--out", "stems", "--overwrite").out
    assert "did not converge for 1 of them" in said and "busy.wav" in said and "quiet.wav" not in said
