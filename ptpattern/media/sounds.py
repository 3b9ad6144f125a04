"""A recording as one channel at a given rate."""

import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ptpattern.errors import InputError
from ptpattern.media.files import naming

MOST_SECONDS = 600
MOST_SAMPLES = 60 * 10**6
HIGHEST_RATE = 768_000
_UNKNOWN_LENGTH = 2**63 - 1  # what libsndfile reports for a FLAC that was written as a stream
_OGG_START = re.compile(rb"OggS\x00\x02")  # the first page of a stream
# The line that libsndfile logs if a header claims another size than the file has.
_WRONG_SIZE = re.compile(r"(?m)^\s*(?:data|SSND|Data Size) *: (?P<claimed>\d+) \(should be (?P<actual>\d+)\)")

# MP3 has no signature, so it is known by eight headers of one version and layer, each within a frame of the last.
_MP3_KINDS = (rb"\xff[\xfa\xfb]", rb"\xff[\xf2\xf3]", rb"\xff[\xe2\xe3]", rb"\xff[\xfc\xfd]", rb"\xff[\xf4\xf5]")
_MP3_RATES = b"[%b]" % re.escape(bytes(byte for byte in range(0xF0) if byte & 0x0C != 0x0C))
_MP3_HEADERS = [kind + _MP3_RATES for kind in _MP3_KINDS]
_MP3_START = re.compile(b"|".join(b"%b(?>.{21,1726}?%b){7}" % (each, each) for each in _MP3_HEADERS), re.DOTALL)


class _Unsized(io.BytesIO):
    """A file that gives its size as 0, so that libsndfile counts the frames of an MP3 that does not state its length.

    Given the size, it estimates the length from the first frame, and never reads past that (its pull request 943).
    """

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if (offset, whence) == (0, io.SEEK_END):
            return super().seek(0)
        return super().seek(offset, whence)


def _mp3_parts(content: bytes) -> Iterator[io.BytesIO]:
    """Yield the MP3s that lie between tags and padding. Each is sought from where the reading of the last one ended."""
    start = 0
    if content.startswith(b"ID3"):
        # The tag may hold any bytes, so it is skipped. Its header of 10 bytes ends with its size, in 7 bits a byte.
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(content[6:10])))
    found = _MP3_START.search(content, start)
    if not found:  # the file is very short, or is no MP3
        yield io.BytesIO(content)
    while found:
        part = _Unsized(content[found.start() :])
        yield part
        found = _MP3_START.search(content, found.start() + part.tell())


def _ogg_parts(content: bytes) -> Iterator[io.BytesIO]:
    """Yield the recordings that are chained one after another in an Ogg file.

    Streams that play together have their first pages in a row, and count as one recording.
    """
    starts = [0]
    for earlier, later in pairwise(found.start() for found in _OGG_START.finditer(content)):
        if content.find(b"OggS", earlier + 1) < later:
            starts.append(later)
    for start, end in pairwise([*starts, len(content)]):
        yield io.BytesIO(content[start:end])


def _parts(content: bytes, path: str) -> Iterator[io.BytesIO]:
    """Return the recordings that follow one another in a file, as libsndfile would read only the first."""
    import soundfile

    if content.startswith(b"OggS"):
        return _ogg_parts(content)
    try:
        is_mp3 = soundfile.info(io.BytesIO(content)).subtype.startswith("MPEG")
    except soundfile.LibsndfileError:
        is_mp3 = path.lower().endswith(".mp3")
    return _mp3_parts(content) if is_mp3 else iter([io.BytesIO(content)])


def opened_sound(content: bytes, path: str) -> Any:
    """Open the first recording in a file, without decoding it."""
    with naming(path):
        return _opened(next(_parts(content, path)), path)


def _opened(part: io.BytesIO, path: str) -> Any:
    """Open a recording, and refuse it if it is too long to decode, or is cut short."""
    import soundfile

    sound = soundfile.SoundFile(part)
    if sound.samplerate > HIGHEST_RATE:
        found = f"{path} has {sound.samplerate:,} samples a second"
        raise InputError(f"{found}, and the limit is {HIGHEST_RATE:,}. Resample it.")
    if sound.frames != _UNKNOWN_LENGTH:
        _require_length(sound.frames / sound.samplerate, sound.frames * sound.channels, path)
    # libsndfile reads what there is of a file, and only logs that it was cut. A stream's header claims 2 GB or more.
    logged = _WRONG_SIZE.search(sound.extra_info)
    if not sound.frames or (logged and int(logged["actual"]) + 64 < int(logged["claimed"]) < 2**31 - 2**16):
        raise InputError(f"cannot read {path}: it is empty or cut short. Copy it again, or remove it.")
    return sound


def _require_length(seconds: float, samples: int, path: str) -> None:
    if seconds > MOST_SECONDS or samples > MOST_SAMPLES:
        limit = f"{MOST_SECONDS} s or {MOST_SAMPLES / 1e6:.0f} million samples"
        raise InputError(f"{path} lasts {seconds:,.0f} s or more, and the limit is {limit}. Cut it up.")


def _samples(sound: Any, path: str) -> np.ndarray:
    """Return all samples of an open recording, as (frames, channels)."""
    sound.seekable = lambda: False  # or soundfile would seek after each read, which fails if the length is unknown
    blocks: list[np.ndarray] = []
    n_frames = 0
    while not blocks or len(blocks[-1]):
        blocks.append(sound.read(2**16, dtype="float32", always_2d=True))
        n_frames += len(blocks[-1])
        _require_length(n_frames / sound.samplerate, n_frames * sound.channels, path)
    # An MP3 may have a few frames less than it states.
    if not n_frames or (sound.frames != _UNKNOWN_LENGTH and n_frames < 0.97 * sound.frames - 4096):
        raise ValueError("it is cut short")
    samples = np.concatenate(blocks)
    if not np.isfinite(samples).all():
        raise ValueError("some samples are not numbers")
    return samples


def _one_channel(samples: np.ndarray) -> np.ndarray:
    """Return the mean of the channels.

    A channel in opposite phase to the loudest is negated, or the two would cancel.
    """
    covariance = np.atleast_2d(np.cov(samples.T, bias=True, dtype=np.float32))
    power = covariance.diagonal()
    is_opposed = covariance[power.argmax()] < -0.5 * np.sqrt(power * power.max())
    signs = np.where(is_opposed, -1, 1).astype(np.float32)
    return (samples * signs * signs[0]).mean(1)


def decoded_sound(content: bytes, path: str, rate: int) -> np.ndarray:
    """Return all recordings in a file, end to end, as one channel of `rate` samples a second."""
    from scipy.signal import resample_poly

    waves = []
    seconds = 0.0
    n_samples = 0
    with naming(path):
        for part in _parts(content, path):
            with _opened(part, path) as sound:
                samples = _samples(sound, path)
            seconds += len(samples) / sound.samplerate
            n_samples += samples.size
            _require_length(seconds, n_samples, path)
            waves.append(resample_poly(_one_channel(samples), rate, sound.samplerate))
    return np.concatenate(waves)
