"""Cases of separation, and their peer."""

from collections.abc import Iterator
from typing import Any

import torch

import sceneviews
from benchmarks.inputs import RATE, clips
from benchmarks.measure import call, timed
from sceneviews.evaluation.similarity import si_snr

Facts = dict[str, Any]


def _magnitudes(count: int) -> torch.Tensor:
    return torch.stft(
        torch.from_numpy(clips(count)), 1024, 256, window=torch.hann_window(1024), return_complex=True
    ).abs()


def pyrpca(count: int, tolerance: float) -> Facts:
    from pyrpca import rpca_pcp_ialm

    matrices = _magnitudes(count).double().numpy()
    return timed(
        lambda: [rpca_pcp_ialm(one, max(one.shape) ** -0.5, tol=tolerance, verbose=False) for one in matrices]
    )[0]


def separate(count: int, checked: int = 0, device: str = "cpu", solver: str = "auto") -> Facts:
    """The STFT and resynthesis are in the time, although they are not in the peer's."""
    waveforms = torch.from_numpy(clips(count)).to(device)
    sceneviews.separate(waveforms[:2, :RATE], solver=solver)
    facts, stems = timed(lambda: torch.stack(sceneviews.separate(waveforms, solver=solver)).cpu())
    if checked:
        exact = sceneviews.separate(waveforms[:checked].cpu(), solver="svd", precision="float64", tolerance=1e-7)
        facts["worst_dB_from_the_exact_stems"] = round(si_snr(stems[:, :checked], torch.stack(exact)).min(), 1)
    return facts


def products_work() -> Facts:
    """The arithmetic of the GPU's solver on a 10 s clip, which can be counted on a CPU."""
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        sceneviews.separate(clips(1), solver="products")
    return {"GFLOP": round(counter.get_total_flops() / 1e9)}


def scenes() -> Iterator[str]:
    """The suite of RPCA on ten clips of many scenes, beside pyrpca on the same clips, and on fewer clips."""
    default, equal = (call("sound.pyrpca", 10, tolerance).each(10) for tolerance in (1e-7, 1e-4))
    yield default.row("pyrpca at its default tolerance, each of 10 clips")
    yield equal.row("pyrpca at tolerance 1e-4, each of 10 clips")
    ours = call("sound.separate", 10, 10).each(10)
    yield ours.row("each of 10 clips", equal, against_its_default=f"{default.seconds / ours.seconds:.1f}x")
    for count in (1, 2, 3, 5):
        yield call("sound.separate", count).each(count).row(f"each of {count} clips")
    yield call("sound.products_work").row("the products solver on a CPU, with start-up")
