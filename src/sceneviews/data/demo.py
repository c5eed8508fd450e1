"""A synthetic data set that needs no download."""

from itertools import product
from pathlib import Path
from typing import Annotated

import soundfile
from pydantic import Field, PositiveInt

from sceneviews.core.cache import default_folder
from sceneviews.core.component import Seed
from sceneviews.core.files import atomic, digest, file_digest
from sceneviews.core.records import LOCATION, Clip, Corpus
from sceneviews.data import synthesis
from sceneviews.data.base import Reader

CITIES = ("north", "east", "south", "west")


class Demo(Reader):
    """Six scenes in four cities.

    Each has `locations` of `clips` clips, and the last third of them is the test split.
    """

    locations: Annotated[int, Field(ge=2)] = 6
    clips: PositiveInt = 3
    seconds: Annotated[float, Field(ge=0.5, le=600)] = 3.0
    audio_seed: Seed = 0
    cache_dir: str | Path | None = None

    def read(self) -> Corpus:
        key = digest([self.seconds, self.audio_seed, file_digest(Path(synthesis.__file__))])[:8]
        folder, clips = Path(self.cache_dir or default_folder()) / f"demo-{key}", []
        for scene, city, location, take in product(synthesis.SCENES, CITIES, range(self.locations), range(self.clips)):
            path = folder / f"{scene}-{city}-{location}-{take}.wav"
            if not path.exists():
                front, back = synthesis.soundscape(
                    scene, CITIES.index(city), location, take, self.seconds, self.audio_seed
                )
                with atomic(path) as temporary:
                    soundfile.write(temporary, (front + back).clip(-1, 1), synthesis.RATE, format="WAV")
            split = "test" if location >= self.locations * 2 // 3 else "train"
            clips.append(Clip(path.name, path, scene, {"city": city, LOCATION: f"{city}-{scene}-{location}"}, split))
        return Corpus("synthetic demo", clips, notes=[f"The synthetic audio is in {folder}."], synthetic=True)
