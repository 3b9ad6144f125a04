"""The encoders that need no download: pixels, log-mel spectra and hashed n-grams."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np
import torch

from ptpattern.errors import InputError
from ptpattern.features.encoder import Encoder
from ptpattern.media.files import read_bytes
from ptpattern.media.images import decoded_image, in_8_bits, longest_side
from ptpattern.media.sounds import decoded_sound, opened_sound
from ptpattern.options import Count, Whole

_LARGEST_SIDE = 32  # pixels, by default
_HIGHEST_RATE = 16_000  # samples a second, by default
_LUMA = (0.299, 0.587, 0.114)  # the weights of red, green and blue in grey
_SILENCE = 0.02  # samples below this share of the loudest count as silence
_FLOOR = 1e-5  # this share of the greatest power is added before the logarithm
_MOST_BUCKETS = 4096
_FEWEST_BUCKETS = 32
_MOST_CELLS = 2**26  # rows times buckets, which limits the default number of buckets


class Pixels(Encoder, name="pixels"):
    """An image as (channels, size, size) values from 0 to 1. Any other shape is stretched to that.

    Args:
        size: a side, or the height and the width; by default 32, or less if the images are smaller.
        grey: one channel instead of three.
    """

    size: Count | Sequence[Count] | None = None
    grey: bool = False

    def reads(self, kind: str) -> bool:
        return kind == "image"

    def settle(self, cells: Sequence[str], kind: str, rows: int) -> Self:
        size = self.size or min(_LARGEST_SIDE, max(longest_side(read_bytes(path), path) for path in cells))
        self.shape_ = [1 if self.grey else 3, *np.broadcast_to(size, 2).tolist()]
        return self

    def vectors(self, cells: Sequence[str], device: torch.device, progress: bool) -> np.ndarray:
        return self._of_each_file(cells, progress, _pixels, *self.shape_)


def _pixels(content: bytes, path: str, channels: int, height: int, width: int) -> np.ndarray:
    from PIL.Image import Resampling

    grey = channels == 1
    bands = [band.resize((width, height), Resampling.BOX) for band in decoded_image(content, path)]
    if grey and bands[0].mode == "L":
        bands = [in_8_bits(bands).convert("L")]
    values = np.stack(bands) / 255
    return np.tensordot([_LUMA], values, 1) if grey and len(values) > 1 else values


class LogMel(Encoder, name="log_mel"):
    """A recording as (1, bands, frames) log-powers on the mel scale, from 0 for silence to 1 for its loudest.

    The silence at its ends is cut off, and the rest is stretched to the frames. So length and loudness do not count.

    Args:
        bands: the number of frequency bands.
        frames: the number of equal stretches of time.
        rate: samples a second; by default 16,000, or the recordings' if that is less.
    """

    bands: Count = 32
    frames: Count = 12
    rate: Count | None = None

    def reads(self, kind: str) -> bool:
        return kind == "sound"

    def settle(self, cells: Sequence[str], kind: str, rows: int) -> Self:
        rates = (opened_sound(read_bytes(path), path).samplerate for path in cells)
        self.rate_ = self.rate or min(_HIGHEST_RATE, *rates)
        self.shape_ = [1, self.bands, self.frames]
        return self

    def vectors(self, cells: Sequence[str], device: torch.device, progress: bool) -> np.ndarray:
        return self._of_each_file(cells, progress, log_mel, self.rate_, self.bands, self.frames)


def log_mel(content: bytes, path: str, rate: int, bands: int, frames: int) -> np.ndarray:
    """Return the (bands, frames) spectrogram that `LogMel` describes, from the content of a sound file."""
    wave = decoded_sound(content, path, rate)
    wave = wave - np.median(wave)
    loud = np.flatnonzero(abs(wave) >= _SILENCE * abs(wave).max())
    window_length = max(8, round(0.032 * rate))
    wave = np.pad(wave[loud[0] : loud[-1] + 1], window_length // 2 + 1)
    windows = np.lib.stride_tricks.sliding_window_view(wave, window_length)[:: window_length // 4]
    blocks = np.array_split(windows, 1 + len(windows) // 4096)
    taper = np.hanning(window_length)
    filters = _mel_filters(rate, window_length, bands)
    power = np.concatenate([abs(np.fft.rfft(block * taper)) ** 2 @ filters for block in blocks])
    level = 1 - np.log(power / max(power.max(), 1e-30) + _FLOOR) / np.log(_FLOOR)
    return _stretched(level, frames).T


def _stretched(level: np.ndarray, frames: int) -> np.ndarray:
    """Resample (T, bands) to (frames, bands), by the means over equal stretches of time.

    A stretch may begin or end within a row, so the cumulative sums are interpolated.
    """
    edges = np.linspace(0, len(level), frames + 1)
    sums = np.vstack([0 * level[:1], level.cumsum(0)])  # starting with a row of zeros
    at_edges = np.stack([np.interp(edges, np.arange(len(sums)), band) for band in sums.T], 1)
    return np.diff(at_edges, axis=0) * frames / len(level)


@cache
def _mel_filters(rate: int, window: int, bands: int) -> np.ndarray:
    """Return (frequencies, bands) triangular filters. They omit the highest frequencies, which resampling distorts."""
    mel = np.log1p(np.fft.rfftfreq(window, 1 / rate) / 700)
    peaks, step = np.linspace(np.log1p(40 / 700), np.log1p(0.45 * rate / 700), bands + 2, retstep=True)
    return (1 - abs(mel[:, None] - peaks[1:-1]) / step).clip(min=0)


class NGrams(Encoder, name="ngrams"):
    """A text as the TF-IDF of its n-grams of words and of letters, which are hashed into buckets.

    Args:
        buckets: by default 4,096; fewer for a table of over 16,384 rows.
        words: the longest n-gram of words.
        letters: the longest n-gram of letters within a word. The shortest has 3 letters, or this many if that is less.
    """

    buckets: Count | None = None
    words: Whole = 2
    letters: Whole = 4

    counts_terms = True

    def reads(self, kind: str) -> bool:
        return kind == "text"

    def settle(self, cells: Sequence[str], kind: str, rows: int) -> Self:
        if not (self.words or self.letters):
            raise InputError("ngrams: words and letters are both 0, which leaves nothing to count. Raise one.")
        affordable = min(_MOST_BUCKETS, max(_FEWEST_BUCKETS, _MOST_CELLS // rows))
        self.shape_ = [self.buckets or 2 ** (affordable.bit_length() - 1)]
        return self

    def vectors(self, cells: Sequence[str], device: torch.device, progress: bool) -> np.ndarray:
        from sklearn.feature_extraction.text import HashingVectorizer

        ranges = {"word": (1, self.words), "char_wb": (min(3, self.letters), self.letters)}
        options = {"n_features": self.shape_[0], "alternate_sign": False, "norm": None, "dtype": np.float32}
        hashers = [
            HashingVectorizer(analyzer=analyzer, ngram_range=(shortest, longest), **options)
            for analyzer, (shortest, longest) in ranges.items()
            if longest
        ]
        counts: Any = sum(hasher.transform(cells) for hasher in hashers)
        counts.data = 1 + np.log(counts.data)
        return counts.toarray()
