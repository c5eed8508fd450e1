"""CLAP (Wu et al., 2023): audio and text in one space."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import digest, file_digest, read_json
from sceneviews.core.precision import Precision, float32_precision
from sceneviews.embedders.base import EMBEDDING, Embedder
from sceneviews.embedders.htsat import Htsat, Linear, Weights
from sceneviews.embedders.pretrained import import_transformers, load_pretrained, unusable
from sceneviews.embedders.windows import Blocks, mean_over_windows

REPOSITORY, REVISION = "laion/clap-htsat-fused", "365dea6ef167def6676140ed93bbc43f84dabb28"
_WEIGHTS, _CONFIG, _PREPROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.json", "merges.txt")
FILES = (_CONFIG, _PREPROCESSOR, *_TOKENIZER, _WEIGHTS)
_PINNED_SHA256 = "3f648de6d030e17494be455d323b8d191233fbae0c7ce0ba745fd21a926a63a6"
_TEXTS_AT_ONCE = 64


class Clap(Embedder):
    """The audio embedding of `laion/clap-htsat-fused`: 512 values of unit length for up to 10 s of audio.

    A shorter clip is repeated to fill the 10 s, and a longer one gets the mean of its windows' vectors. The layers are
    the outputs of the four Swin stages. `embed_texts` puts descriptions of sounds in the same space.

    `weights` is a folder with the model's files. Without it, a fixed revision is downloaded on first use.
    """

    weights: str | Path | None = None
    precision: Precision = "auto"

    source = "weights"
    reads_text = True

    @cached_property
    def _folder(self) -> Path:
        if self.weights is None:
            return _download()
        given = Path(self.weights).expanduser()
        folder = given.parent if given.name == _WEIGHTS else given
        for name in (_WEIGHTS, _CONFIG, _PREPROCESSOR):
            if not (folder / name).is_file():
                raise SceneviewsError(
                    f"there is no {name} in {folder}. CLAP's weights are a folder that holds the files of {REPOSITORY}"
                )
        return folder

    @cached_property
    def fingerprint(self) -> str:
        """A copy of the pinned files has the same hash. The pinned weights themselves need not be read to know it."""
        weights = _PINNED_SHA256 if self.weights is None else file_digest(self._folder / _WEIGHTS)
        return digest([weights, *(file_digest(self._folder / name) for name in (_CONFIG, _PREPROCESSOR))])

    def load(self) -> nn.Module:
        folder = self._folder
        with unusable(folder):
            config = read_json(folder / _CONFIG)
            if config.get("model_type") != "clap":
                raise ValueError(f"it is a {config.get('model_type')} model, not CLAP; see features=hub")
            # The file is mapped, so the text encoder's part of it is never read.
            weights = Weights(load_file(folder / _WEIGHTS))
            encoder = weights.under("audio_model.audio_encoder", self._dtype(self.precision))
            htsat = Htsat(config["audio_config"], read_json(folder / _PREPROCESSOR), encoder)
            return Network(htsat, weights.under("audio_projection"))

    @torch.no_grad()
    @float32_precision()
    def embed_texts(self, texts: Sequence[str]) -> torch.Tensor:
        """One unit vector for each text, (texts, 512), on the CPU."""
        if isinstance(texts, str) or len(texts) == 0:
            raise SceneviewsError("embed_texts takes a list of one or more texts")
        tokenizer, model = self._text_encoder
        longest = model.config.max_position_embeddings - 2  # RoBERTa counts its positions from 2.
        rows = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = [str(text) for text in texts[start : start + _TEXTS_AT_ONCE]]
            tokens = tokenizer(batch, padding=True, truncation=True, max_length=longest, return_tensors="pt")
            rows.append(model(input_ids=tokens.input_ids, attention_mask=tokens.attention_mask).text_embeds)
        return functional.normalize(torch.cat(rows), dim=-1)

    @cached_property
    def _text_encoder(self) -> tuple[Any, Any]:
        folder = self._folder
        with unusable(folder):
            if not (folder / "tokenizer.json").is_file():
                raise ValueError("it has no tokenizer.json, which is needed to read text")
            tokenizer = import_transformers().RobertaTokenizer.from_pretrained(folder)
            return tokenizer, load_pretrained("ClapTextModelWithProjection", folder, torch.float32, "eager")


def _download() -> Path:
    """Files of a fixed revision that are already in the Hugging Face cache are found without the network."""
    import huggingface_hub as hub

    try:
        if not all(isinstance(hub.try_to_load_from_cache(REPOSITORY, name, revision=REVISION), str) for name in FILES):
            # With no network, the download itself retries for half a minute. A busy server is worth that wait.
            with suppress(hub.errors.HfHubHTTPError):
                hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, _CONFIG, revision=REVISION))
        paths = [hub.hf_hub_download(REPOSITORY, name, revision=REVISION) for name in FILES]
    except Exception as error:  # The hub's client raises many kinds.
        raise SceneviewsError(
            f"CLAP's weights ({REPOSITORY}, 620 MB) are not on this machine, and could not be downloaded "
            f"({type(error).__name__}). Connect to the internet, or name a folder that holds a copy with "
            "features.weights (--weights for a saved model). To train without any download, use features=logmel"
        ) from None
    return Path(paths[0]).parent


class Network(nn.Module):
    def __init__(self, encoder: Htsat, projection: Weights) -> None:
        super().__init__()
        self.encoder, self.sample_rate = encoder, encoder.front_end.sample_rate
        self.projection = nn.Sequential(
            Linear.read(projection, "linear1"), nn.ReLU(), Linear.read(projection, "linear2")
        )

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        return mean_over_windows(self._embedding, clips, self.encoder.front_end.window)[EMBEDDING]

    def layers(self, clips: torch.Tensor) -> Blocks:
        return mean_over_windows(self._embedding_and_stages, clips, self.encoder.front_end.window)

    def _embedding(self, windows: torch.Tensor) -> Blocks:
        _, outputs = self.encoder(windows)
        return {EMBEDDING: self._project(outputs[-1])}

    def _embedding_and_stages(self, windows: torch.Tensor) -> Blocks:
        _, outputs = self.encoder(windows)
        return {EMBEDDING: self._project(outputs[-1]), **self.encoder.pooled_stages(outputs)}

    def _project(self, last_output: torch.Tensor) -> torch.Tensor:
        return functional.normalize(self.projection(self.encoder.summary(last_output)), dim=-1)
