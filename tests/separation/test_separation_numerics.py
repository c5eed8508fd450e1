"""RPCA on hard audio, under a GPU's rounding, and when a solver fails."""

import numpy as np
import pytest
import soundfile
import torch
from support import relative_error, scene
from torch.overrides import TorchFunctionMode

import sceneviews
from sceneviews.evaluation.similarity import si_snr
from sceneviews.separation import rpca, thresholding

FAST_SOLVERS = ["tracking", "eigh", "products"]


def exact_stems(clip, **settings):
    return torch.stack(sceneviews.separate(clip, solver="svd", precision="float64", tolerance=1e-7, **settings))


def hard_clip(seed, samples):
    """Each kind of sound in turn: over all the clip or as a burst in digital silence, clipped or not, at any level."""
    random, time = np.random.default_rng(seed), np.arange(samples)
    sounds = [
        random.normal(size=samples),
        np.sin(random.uniform(0.01, 3) * time),
        np.ones(samples),
        (time % random.integers(50, samples) == 0).astype(float),
        random.normal(size=samples) * np.exp(-time / random.uniform(3, 100)),
    ]
    clip = sounds[seed % len(sounds)]
    if seed // len(sounds) % 2:
        clip[random.integers(1, samples // 4) :] = 0
        clip = np.roll(clip, random.integers(samples // 2))
    if random.random() < 0.3:
        clip = (30 * clip).clip(-1, 1)
    return (clip * random.choice([1e-40, 1e-20, 1e-4, 1, 1, 1e36])).astype(np.float32)


@pytest.mark.parametrize("solver", [*FAST_SOLVERS, "svd"])
def test_hard_clips_converge_without_the_fallback(solver, monkeypatch):
    monkeypatch.setattr(rpca, "_solve_safely", rpca._solve)
    # Tracking starts at about 220 frames and frequencies.
    n_fft, hop, samples = (448, 32, 7_500) if solver == "tracking" else (128, 32, 2_500)
    separator = sceneviews.Separator("none", n_fft=n_fft, hop=hop, solver=solver)
    for seed in range(20):
        clip = hard_clip(seed, samples)
        found, converged = separator.with_convergence(clip)
        assert converged, seed
        exact = separator.clone(solver="eigh", precision="float64")(clip)
        assert relative_error(sum(stem.double() for stem in found), clip.astype(float)) < 2e-3, seed
        assert relative_error(torch.stack(found).double(), torch.stack(exact).double()) < 2e-3, seed


@pytest.mark.parametrize("solver", FAST_SOLVERS)
def test_a_short_sound_in_digital_silence_gets_the_right_stems(reference, solver, monkeypatch):
    monkeypatch.setattr(rpca, "_solve_safely", rpca._solve)
    clip = soundfile.read(reference / "data/esc20/audio/2-102581-B-29.flac")[0]
    assert si_snr(torch.stack(sceneviews.separate(clip, solver=solver)), exact_stems(clip)).min() >= 40


def refuse_to_converge(*_):
    raise torch.linalg.LinAlgError("the algorithm failed to converge")


@pytest.mark.parametrize("failure", [refuse_to_converge, lambda matrices, _: matrices * torch.nan])
def test_a_failing_solver_gives_way_to_the_svd_and_then_to_no_separation(failure, monkeypatch):
    clip, separator = scene(440, 0), sceneviews.Separator(solver="eigh")
    by_svd = torch.stack(sceneviews.separate(clip, solver="svd", precision="float64"))
    monkeypatch.setitem(rpca._SOLVERS, "eigh", failure)
    found, converged = separator.with_convergence(clip)
    assert converged and si_snr(torch.stack(found), by_svd).min() >= 60
    monkeypatch.setattr(thresholding, "by_svd", failure)
    found, converged = separator.with_convergence(clip)
    assert not converged and not found.foreground.any() and relative_error(found.background, clip) < 1e-5


class AsOnAGpu(TorchFunctionMode):
    """Rounds the inputs of float32 products to ten bits whenever torch's switch lets a GPU do so."""

    def __init__(self):
        super().__init__()
        self.exact_work = self.rounded_work = 0
        self.sides = set()

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function.__name__ in ("matmul", "__matmul__", "baddbmm") and arguments[-1].dtype == torch.float32:
            *added, left, right = arguments
            work = left.numel() * right.shape[-1]
            if torch.backends.cuda.matmul.fp32_precision == "tf32":
                self.rounded_work += work
                self.sides |= {*left.shape[-2:], right.shape[-1]}
                arguments = (*added, ten_bits(left), ten_bits(right))
            else:
                self.exact_work += work
        return function(*arguments, **options or {})


def ten_bits(values):
    return ((values.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


@pytest.fixture
def fast_switch(monkeypatch):
    """What Lightning advises on a recent GPU. NumPy would not heed it, so all products go through torch."""
    monkeypatch.setattr(thresholding, "product", torch.matmul)
    monkeypatch.setattr(rpca, "product", torch.matmul)
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("solver", FAST_SOLVERS)
@pytest.mark.parametrize("source", ["synthetic", "recorded"])
def test_stems_are_exact_with_tf32_allowed(solver, source, request, fast_switch):
    if source == "recorded":
        path = request.getfixturevalue("reference") / "data/tut2018_sample/audio/street_traffic-paris-170-5224-a.flac"
        clip = soundfile.read(path, frames=60_000)[0]
    else:
        clip = scene(700, 1, 1, 30_000)
    # The synthetic foreground has so few bins that one of them at a binary mask's edge would decide the score.
    settings = {"n_fft": 448, "hop": 112, "mask": "binary" if source == "recorded" else "soft"}
    with AsOnAGpu() as gpu:
        found, converged = sceneviews.Separator(solver=solver, **settings).with_convergence(clip)
    assert converged and si_snr(torch.stack(found), exact_stems(clip, **settings)).min() >= 40
    assert gpu.exact_work > 0
    if solver == "products":
        assert gpu.rounded_work > gpu.exact_work / 2 and all(side % 8 == 0 for side in gpu.sides)
    else:
        assert gpu.rounded_work == 0


def test_tracking_needs_few_full_decompositions_and_none_in_float64(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    matrix = torch.logspace(0, -4, 400)[:, None] * (1 + torch.rand(400, 500, generator=generator))
    exact = sceneviews.rpca(matrix.double(), tolerance=1e-7)
    spectrum, full = thresholding._spectrum, []

    def counted(matrices, threshold):
        if matrices.shape[-2] == len(matrix):
            full.append(matrices.dtype)
        return spectrum(matrices, threshold)

    monkeypatch.setattr(thresholding, "_spectrum", counted)
    found = sceneviews.rpca(matrix)
    assert relative_error(found.low_rank, exact.low_rank) < 5e-4
    assert set(full) == {torch.float32} and len(full) < 0.6 * found.iterations
