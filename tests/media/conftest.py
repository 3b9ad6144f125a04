from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image


def picture(is_upright, seed):
    """A grey bar on white, which a quarter turn makes one of the other class."""
    generator = np.random.default_rng(seed)
    pixels, at = np.full((16, 16), 255, np.uint8), generator.integers(5, 9)
    pixels[2:, at : at + 3] = generator.integers(0, 90, (14, 3))
    return pixels if is_upright else pixels.T.copy()


def chirp(rises, seed, rate=8000):
    generator = np.random.default_rng(seed)
    seconds, low = generator.uniform(0.3, 0.5), generator.uniform(300, 500)
    time = np.arange(round(seconds * rate)) / rate
    wave = 0.5 * np.sin(np.pi * time / seconds) * np.sin(2 * np.pi * (low + 1500 * time) * time)
    return wave if rises else wave[::-1]


def sentences(count):
    generator, y = np.random.default_rng(0), np.arange(count) % 2
    fillers = ["please", "today", "my", "the", "again", "now", "still", "why", "help", "is"]
    topics = [["card lost", "card stolen"], ["loan rate", "mortgage interest"]]
    texts = [" ".join([*generator.choice(fillers, 4), generator.choice(topics[c])]) for c in y]
    return pd.DataFrame({"message": texts}), np.array(["card", "loan"])[y]


@pytest.fixture
def photos(tmp_path):
    for number in range(24):
        (folder := tmp_path / "photos" / ["lying", "upright"][number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(number % 2, number)).convert("RGB").save(folder / f"{number}.png")
    return tmp_path / "photos"


@pytest.fixture
def recordings(tmp_path):
    for number in range(16):
        (folder := tmp_path / "sounds" / ["down", "up"][number % 2]).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{number}.wav", chirp(number % 2, number), 8000)
    return tmp_path / "sounds"


def table_of(*files):
    return pd.DataFrame({"file": [str(Path(file)) for file in files]})
