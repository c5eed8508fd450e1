import numpy as np
import onnxruntime
import pytest
import torch
from small_models import saved
from support import relative_error, scene

import sceneviews
from sceneviews.audio import waveforms


class Traced(torch.nn.Module):
    def __init__(self, network, rate):
        super().__init__()
        self.network, self.rate = network, rate

    def forward(self, clips):
        return self.network.layers(waveforms.resample(clips, self.rate, self.network.sample_rate))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("kind", "rate", "longest"),
    [("logmel", 44_100, 3.1), ("soundnet", 16_000, 3.1), ("openl3", 48_000, 0.55), ("clap", 16_000, 4.7)],
)
def test_onnxruntime_gives_the_same_layers_for_any_count_and_length(
    kind, rate, longest, soundnet_weights, openl3_weights
):
    if kind == "clap":
        saved(kind)
    embedder = {
        "logmel": sceneviews.LogMel(),
        "soundnet": sceneviews.SoundNet(soundnet_weights),
        "openl3": sceneviews.OpenL3(openl3_weights, "mel128", hop=0.5, approximate=True, precision="float32"),
        "clap": sceneviews.Clap("clap", "float32"),
    }[kind]
    waveforms._filter.cache_clear()  # The export is then the first to ask for the resampling filter.
    any_size = torch.export.Dim.DYNAMIC
    program = torch.onnx.export(
        Traced(embedder.network(), rate).eval(),
        (torch.zeros(2, rate),),
        dynamo=True,
        dynamic_shapes=({0: any_size, 1: any_size},),
        verbose=False,
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for count, seconds in ((3, 0.02), (1, longest)):
        clips = np.stack([scene(500 * (1 + number), number, seconds, rate) for number in range(count)])
        found = np.concatenate(session.run(None, {"clips": clips}), 1)
        assert relative_error(found, embedder.embed_layers(torch.from_numpy(clips), rate)) < 1e-4
