"""A quick look at every clip before the slow work: can it be read, at what rate, and is it a copy of another?"""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from sceneviews.audio import reading
from sceneviews.audio.decoders import open_decoder
from sceneviews.core.cache import Cache
from sceneviews.core.cores import cores, ordered_map
from sceneviews.core.errors import AudioError
from sceneviews.core.records import MIXTURE, Corpus

MISSING = "the file is missing"
_OGG = (".ogg", ".oga", ".opus")
_SAMPLE_BYTES = 1 << 15


@dataclass(frozen=True)
class Finding:
    content: str
    """Equal for copies of one clip, and for nothing else."""
    rate: int = 0
    problem: str | None = None
    length_in_doubt: bool = False
    """Only decoding tells this file's length, as with MP3 or a header that was never finished."""
    changed: int = 0
    """When a file that is too large to have been hashed whole was last written."""


def inspect_clips(corpus: Corpus, channel: int | None, cache: Cache) -> list[Finding]:
    """One finding for each clip."""
    if corpus.vectors:
        rows = corpus.vectors[MIXTURE].numpy()
        return [Finding(hashlib.sha256((row + 0.0).tobytes()).hexdigest()) for row in rows]  # -0.0 is 0.0.

    paths = list(dict.fromkeys(Path(clip.path or "") for clip in corpus.clips))
    found = ordered_map(lambda path: _inspect_file(path, channel), paths, cores())
    by_path = dict(zip(paths, tqdm(found, "Checking", len(paths), leave=False, delay=2, disable=None), strict=True))
    counts = Counter(finding.content for finding in by_path.values())
    for path, finding in by_path.items():
        if counts[finding.content] > 1 and finding.changed:
            by_path[path] = replace(finding, content=cache.content_key(path))

    findings = []
    for clip in corpus.clips:
        finding = by_path[Path(clip.path or "")]
        if clip.stretch is not None:
            finding = replace(finding, content=f"{finding.content} {clip.stretch.start} {clip.stretch.end}")
        findings.append(finding)
    return findings


def _inspect_file(path: Path, channel: int | None) -> Finding:
    if not path.exists():
        return Finding(str(path), problem=MISSING)
    try:
        rate = reading.probe(path, channel)
        with open_decoder(path) as decoder:
            length_in_doubt = not decoder.seekable and path.suffix.lower() not in _OGG
    except AudioError as error:
        return Finding(str(path), problem=str(error))
    status = path.stat()
    changed = status.st_mtime_ns if status.st_size > 3 * _SAMPLE_BYTES else 0
    return Finding(_sampled_hash(path), rate, length_in_doubt=length_in_doubt, changed=changed)


def _sampled_hash(path: Path) -> str:
    """Of the size, the start, the middle and the end. Only files that agree in these need hashing whole."""
    size = path.stat().st_size
    sampled = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in (0, (size - _SAMPLE_BYTES) // 2, size - _SAMPLE_BYTES):
            file.seek(max(0, offset))
            sampled.update(file.read(_SAMPLE_BYTES))
    return sampled.hexdigest()
