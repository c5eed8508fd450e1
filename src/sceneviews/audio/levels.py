"""How loud samples are, and bringing them to one level. Time is the last axis."""

import torch

SILENCE = 4 / 32_768
"""No sample of a silent clip is further than this from its mean: four steps of 16-bit audio, or -78 dBFS."""
_LEVEL = 0.07
_QUIETEST = 1e-6


def is_silent(clips: torch.Tensor) -> torch.Tensor:
    """Digital zeros, a constant offset, or the last bits' noise, as a dead microphone gives."""
    return clips.amax(-1) - clips.amin(-1) <= 2 * SILENCE


def at_one_level(clips: torch.Tensor) -> torch.Tensor:
    """Remove each clip's offset, and give it a root mean square of -23 dBFS. Digital silence stays silent."""
    centred = torch.where(clips == 0, 0, clips - clips.mean(-1, keepdim=True))
    level = centred.square().mean(-1, keepdim=True).sqrt()
    return centred * (_LEVEL / level.clamp_min(_QUIETEST))
