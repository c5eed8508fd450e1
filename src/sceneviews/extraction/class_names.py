"""Class names as vectors in the space of the audio."""

import re

import numpy as np
import torch
from torch.nn import functional

from sceneviews.core.cache import Cache
from sceneviews.core.files import digest
from sceneviews.embedders.base import Embedder
from sceneviews.extraction.extractor import Extractor

_PROMPTS = (
    "{}",
    "{}.",
    "sound of {}",
    "The sound of {}",
    "The sound of {}.",
    "This is a sound of {}.",
    "This is the sound of {}.",
    "A recording of {}.",
    "{} can be heard.",
    "I can hear {}.",
)
"""The text encoder is touchy about wording, and even about the full stop. The mean of many prompts is steadier."""
_WORD = re.compile(r"[^\W\d_]{3,}")
_NUMBERED = re.compile(r"(class|label|group|type|category|cluster|scene|sound|species) ?(\d+|[a-z])")


def as_words(name: str) -> str | None:
    """`dog_bark` and `DogBark` are "dog bark". Names such as `c1`, `007` and `class 3` say nothing, and give None."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_/-]", " ", name)
    words = " ".join(spaced.lower().split())
    return words if _WORD.search(words) and not _NUMBERED.fullmatch(words) else None


def embed_names(names: list[str], extractor: Extractor, cache: Cache) -> torch.Tensor:
    """(names, dim), laid out as the layers' stream is, with zeros but under the embedding that can be compared."""
    blocks, has_text = [], False
    for embedder in extractor.embedders.values():
        block = torch.zeros(len(names), sum(embedder.layout().values()))
        if embedder.reads_text and not has_text:
            has_text = True
            words = {row: text for row, name in enumerate(names) if (text := as_words(name))}
            for row, vector in zip(words, _text_vectors(list(words.values()), embedder, cache), strict=True):
                block[row, : len(vector)] = vector
        blocks.append(block)
    return torch.cat(blocks, 1)


def _text_vectors(texts: list[str], embedder: Embedder, cache: Cache) -> list[torch.Tensor]:
    """The mean direction of each text's prompts. They are cached, because the text encoder takes seconds to load."""
    shelf = digest([embedder.fingerprint, _PROMPTS])[:32]
    payloads = {text: cache.get(shelf, digest(text)) or b"" for text in texts}
    if missing := [text for text, payload in payloads.items() if not payload]:
        vectors = embedder.embed_texts([prompt.format(text) for text in missing for prompt in _PROMPTS])
        means = functional.normalize(vectors.view(len(missing), len(_PROMPTS), -1).mean(1))
        for text, vector in zip(missing, means.numpy(), strict=True):
            payloads[text] = vector.astype("<f4").tobytes()
            cache.put(shelf, digest(text), payloads[text])
    return [torch.from_numpy(np.frombuffer(payloads[text], "<f4").copy()) for text in texts]
