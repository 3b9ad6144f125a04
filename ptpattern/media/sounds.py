"""A recording as one channel at a given rate."""

import io
import math
import re
from typing import Any

import numpy as np

from ptpattern.errors import InputError
from ptpattern.media.files import naming

MOST_SECONDS, MOST_SAMPLES = 600, 60 * 10**6


def opened_sound(content: bytes, path: str) -> Any:
    """Read the header alone, and refuse a recording that is too long to decode, or is not whole."""
    import soundfile

    with naming(path):
        sound = soundfile.SoundFile(io.BytesIO(content))
    if sound.frames > MOST_SECONDS * sound.samplerate or sound.frames * sound.channels > MOST_SAMPLES:
        limit = f"{MOST_SECONDS} s or {MOST_SAMPLES / 1e6:.0f} million samples"
        raise InputError(f"{path} lasts {sound.frames / sound.samplerate:,.0f} s, and the limit is {limit}. Cut it up.")
    # libsndfile reads what there is of a file, and only logs that it was cut. A stream's header claims 2 GB or more.
    claimed = re.search(r"(?m)^\s*(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", sound.extra_info)
    if not sound.frames or (claimed and int(claimed[2]) + 64 < int(claimed[1]) < 2**31 - 2**16):
        raise InputError(f"cannot read {path}: it is empty or cut short. Copy it again, or remove it.")
    return sound


def decoded_sound(content: bytes, path: str, rate: int) -> np.ndarray:
    from scipy.signal import resample_poly

    with opened_sound(content, path) as sound, naming(path):
        wave, common = sound.read(dtype="float32", always_2d=True).mean(1), math.gcd(rate, sound.samplerate)
        if len(wave) < 0.97 * sound.frames - 4096:  # an MP3's length may be an estimate
            raise ValueError("it is cut short")
        if not np.isfinite(wave).all():
            raise ValueError("some samples are not numbers")
        return resample_poly(wave, rate // common, sound.samplerate // common)
