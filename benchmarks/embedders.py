"""The embedders against their plain float32 forms. The cases themselves are in `embedder_cases`."""

from collections.abc import Iterator

from benchmarks.measure import Result, call

_USUAL_COUNTS = {"clap": 20, "soundnet": 20, "logmel": 20, "hub": 20}
_PEERS = {
    "clap": "transformers' float32 pipeline",
    "hub": "transformers' float32 pipeline",
    "soundnet": "the plain float32 network",
    "openl3": "the plain float32 network",
}


def plain(name: str, count: int, device: str = "cpu") -> Result:
    return call("embedder_cases.plain", name, count, device).each(count)


def ours(name: str, count: int, device: str = "cpu", **settings: object) -> Result:
    return call("embedder_cases.embed", name, count, device, settings).each(count)


def embedders() -> Iterator[str]:
    for name, count in _USUAL_COUNTS.items():
        peers = [plain(name, count)] if name in _PEERS else []
        for peer in peers:
            yield peer.row(f"{name}, {_PEERS[name]}, a clip")
        for clips in (count, 10 * count):
            yield ours(name, clips).row(f"{name}, each of {clips} clips", *peers)
        yield call("embedder_cases.layers", name, count).each(count).row(f"{name} with its layers, a clip", *peers)
        if name == "clap":
            yield ours(name, count, precision="float32").row("clap in float32, a clip", *peers)
            yield call("embedder_cases.start", name).row("clap, loading and the first clip, after importing torch")
    yield from _openl3()


def _openl3() -> Iterator[str]:
    peer = plain("openl3", 2)
    yield peer.row(f"openl3, {_PEERS['openl3']}, a clip")
    yield ours("openl3", 2, precision="float32").row("openl3 in float32, a clip", peer)
    for count in (1, 2, 3, 8):
        yield ours("openl3", count).row(f"openl3, each of {count} clips", peer)
    yield call("embedder_cases.layers", "openl3", 2).each(2).row("openl3 with its layers, a clip", peer)
    yield call("embedder_cases.fast_preset", 6).each(6).row("openl3 as in experiment=fast, a clip", peer)
