import errno
import multiprocessing
import os
import random
import re
import shutil
import time
from pathlib import Path

from support import (
    cli,
    edited,
    quick_settings,
    read_rows,
    scene,
    seeded_soundnet,
    train,
    train_refusal,
    vectors,
    write_audio,
)

from sceneviews.core.cache import Cache

# Forked from a server that has imported everything, so that a process is at work within milliseconds.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["support", "sceneviews.cli.jobs", "sceneviews.experiments.run", "torchaudio", "scipy.sparse.csgraph"]
)


def extract(manifest, *settings, log=None):
    """How many clips were extracted."""
    outcome = cli("extract", *quick_settings(manifest, "cache_dir=cache", *settings))
    assert outcome.status == 0, outcome.err
    count = int(re.search(r"(\d+) clips extracted", outcome.err)[1])
    if log:
        Path(log).write_text(str(count))
    return count


def test_only_what_changes_a_result_is_extracted_again(manifest):
    first = train(manifest, "cache_dir=cache").metrics
    fitted = (len(vectors()) - 45) / 2
    assert first["extracted"] == 45 and 25 < fitted < 36  # Stems only for the training clips outside validation.
    assert train(manifest, "cache_dir=cache", "seed=1", "views.foreground_components=2").metrics["extracted"] == 0
    assert extract(manifest, "separation.mask=soft") == fitted
    for change in ("features.bands=9", "audio.seconds=0.2"):
        assert extract(manifest, change, "views=none") == 45


def test_other_weights_are_other_features_and_moved_ones_are_not(manifest):
    settings = "views=none", "features=soundnet"
    assert extract(manifest, *settings, f"features.weights={seeded_soundnet('a.npy')}") == 45
    assert extract(manifest, *settings, f"features.weights={shutil.copy('a.npy', 'b.npy')}") == 0
    assert extract(manifest, *settings, f"features.weights={seeded_soundnet('a.npy', 1)}") == 45


def test_a_file_edited_in_place_or_named_like_another_has_its_own_key(monkeypatch):
    monkeypatch.setattr("sceneviews.core.cache._SETTLED_NS", 0)
    cache, first, second = (
        Cache(Path("cache")),
        write_audio("a/x.wav", scene(300, 0)),
        write_audio("b/x.wav", scene(900, 0)),
    )
    before, status = cache.content_key(first), first.stat()
    assert cache.content_key(second) != before
    time.sleep(0.02)
    first.write_bytes(second.read_bytes())
    os.utime(first, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cache.content_key(first) == cache.content_key(second)


def test_damaged_entries_are_computed_again(manifest):
    extract(manifest, "views=none")
    sound = vectors()
    (first, a), (second, b), (third, _), (fourth, _) = list(sound.items())[:4]
    for path, content in ((first, a[:-4]), (second, b[:99] + b"!?" + b[101:]), (third, b""), (fourth, a)):
        ("cache" / path).write_bytes(content)
    assert extract(manifest, "views=none") == 4 and vectors() == sound


def test_a_full_disk_is_an_error_and_keeps_finished_work(manifest, monkeypatch):
    write = Path.write_bytes

    def until_full(path, content):
        if len(vectors()) >= 10:
            write(path, content[:9])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", until_full)
        assert "No space left" in train_refusal(manifest, "cache_dir=cache", "views=none")
    assert extract(manifest, "views=none") == 35
    extract(manifest, "views=none", "cache_dir=clean")
    assert vectors() == vectors("clean")


def test_extraction_resumes_after_twenty_kills(manifest):
    rows = [
        read_rows(manifest)[n % 45] | {"filename": str(write_audio(f"{n}.wav", scene(300, n, 1.5)))} for n in range(135)
    ]
    path, chance, kept = edited(manifest, lambda _: rows), random.Random(0), {}
    for _ in range(20):
        (process := PROCESSES.Process(target=extract, args=(path, "views=stems"))).start()
        while len(vectors()) == len(kept) and process.is_alive():
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.02))
        process.kill()
        process.join()
        assert process.exitcode == -9 and vectors().items() > kept.items()
        kept = vectors()
    assert extract(path, "views=stems") == 135 - len(kept) // 3
    extract(path, "views=stems", "cache_dir=clean")
    assert vectors() == vectors("clean")


def test_two_jobs_share_a_cache_and_repeat_no_work(manifest):
    jobs = [PROCESSES.Process(target=extract, args=(manifest, "views=stems"), kwargs={"log": name}) for name in "ab"]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    assert sum(int(Path(name).read_text()) for name in "ab") == 45
    extract(manifest, "views=stems", "cache_dir=clean")
    assert vectors() == vectors("clean")
