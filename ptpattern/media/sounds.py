"""A recording as one channel at a given rate."""

import io
import re
from typing import Any

import numpy as np

from ptpattern.errors import InputError
from ptpattern.media.files import naming

MOST_SECONDS, MOST_SAMPLES = 600, 60 * 10**6
HIGHEST_RATE = 768_000
_UNKNOWN = 2**63 - 1  # the length of a FLAC that was written as a stream


def opened_sound(content: bytes, path: str) -> Any:
    """Read the header alone, and refuse a recording that is too long to decode, or is not whole."""
    import soundfile

    with naming(path):
        sound = soundfile.SoundFile(io.BytesIO(content))
    if sound.samplerate > HIGHEST_RATE:
        found = f"{path} has {sound.samplerate:,} samples a second"
        raise InputError(f"{found}, and the limit is {HIGHEST_RATE:,}. Resample it.")
    if sound.frames != _UNKNOWN:
        _require_length(sound.frames, sound, path)
    # libsndfile reads what there is of a file, and only logs that it was cut. A stream's header claims 2 GB or more.
    claimed = re.search(r"(?m)^\s*(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", sound.extra_info)
    if not sound.frames or (claimed and int(claimed[2]) + 64 < int(claimed[1]) < 2**31 - 2**16):
        raise InputError(f"cannot read {path}: it is empty or cut short. Copy it again, or remove it.")
    return sound


def _require_length(frames: int, sound: Any, path: str) -> None:
    if frames > MOST_SECONDS * sound.samplerate or frames * sound.channels > MOST_SAMPLES:
        limit = f"{MOST_SECONDS} s or {MOST_SAMPLES / 1e6:.0f} million samples"
        raise InputError(f"{path} lasts {frames / sound.samplerate:,.0f} s, and the limit is {limit}. Cut it up.")


def _samples(sound: Any, path: str) -> np.ndarray:
    """Return (frames, channels)."""
    if sound.frames != _UNKNOWN:
        return sound.read(dtype="float32", always_2d=True)
    sound.seekable = lambda: False  # or soundfile would seek after each read, which such a file cannot
    blocks: list[np.ndarray] = []
    while len(block := sound.read(2**16, dtype="float32", always_2d=True)):
        blocks.append(block)
        _require_length(sum(map(len, blocks)), sound, path)
    return np.concatenate(blocks)


def _one_channel(samples: np.ndarray) -> np.ndarray:
    """A channel in opposite phase to the loudest is turned over, or the two would cancel."""
    products = np.atleast_2d(np.cov(samples.T, bias=True, dtype=np.float32))
    power = products.diagonal()
    is_opposed = products[power.argmax()] < -0.5 * np.sqrt(power * power.max())
    signs = np.where(is_opposed, -1, 1).astype(np.float32)
    return (samples * signs * signs[0]).mean(1)


def decoded_sound(content: bytes, path: str, rate: int) -> np.ndarray:
    from scipy.signal import resample_poly

    with opened_sound(content, path) as sound, naming(path):
        samples = _samples(sound, path)
        if sound.frames != _UNKNOWN and len(samples) < 0.97 * sound.frames - 4096:  # an MP3's length may be an estimate
            raise ValueError("it is cut short")
        if not np.isfinite(samples).all():
            raise ValueError("some samples are not numbers")
        return resample_poly(_one_channel(samples), rate, sound.samplerate)
