"""Recordings that are padded, joined or of unstated length. Each is held to the clean file."""

import io

import numpy as np
import pytest
import soundfile

import ptpattern as pp
from ptpattern.media.sounds import decoded_sound

RATE = 16_000
TAG = b"ID3\3\0\0\0\0\4\0" + b"\xff\xfb\x90\0" * 128  # whose content looks like frames


def tone(seconds, rate=RATE):
    return 0.3 * np.sin(2 * np.pi * 440 * np.arange(seconds * rate) / rate)


def recorded(wave, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, wave, rate, **options)
    return file.getvalue()


def read(content):
    return soundfile.read(io.BytesIO(content), dtype="float32")[0]


def without_length(mp3):
    """Leave out the first frame, which holds no sound."""
    return mp3[mp3.index(mp3[:2], mp3.index(b"LAME") + 36) :]


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100])
@pytest.mark.parametrize("starts_loud", [True, False])
@pytest.mark.parametrize("tag", [b"", TAG], ids=["bare", "tagged"])
def test_an_mp3_of_variable_rate_that_does_not_state_its_length_is_read_whole(rate, starts_loud, tag):
    noise = np.random.default_rng(0).normal(0, 0.2, 3 * rate)
    wave = np.append(noise[:rate], np.zeros(3 * rate)) if starts_loud else np.append(np.zeros(rate), noise)
    content = recorded(wave, rate, format="MP3")

    found = decoded_sound(tag + without_length(content), "x.mp3", rate)

    delay = 1105  # of the encoder and decoder, which the first frame states too
    np.testing.assert_allclose(found[delay : delay + len(wave)], read(content), atol=1e-5)
    assert len(found) < len(wave) + 3 * 1152


@pytest.mark.parametrize(
    ("before", "after"),
    [(bytes(100), b""), (TAG + bytes(5000), b""), (TAG + TAG[:10] + bytes(512), bytes(5000)), (b"\r\n", b"TAG" * 43)],
    ids=["zeros", "zeros after a tag", "two tags", "text"],
)
def test_padding_round_an_mp3_changes_nothing(before, after):
    content = recorded(tone(2), format="MP3")

    np.testing.assert_allclose(decoded_sound(before + content + after, "x.mp3", RATE), read(content), atol=1e-6)


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS", "MPEG_LAYER_III"])
def test_recordings_that_were_joined_are_read_in_turn(subtype):
    options = {"format": "MP3" if subtype.startswith("MPEG") else "OGG", "subtype": subtype}
    stereo = np.column_stack([tone(2, 48_000)] * 2)
    parts = [recorded(tone(1), **options), recorded(tone(3) / 2, **options), recorded(stereo, 48_000, **options)]

    found = decoded_sound(b"".join(parts), "joined", RATE)

    assert len(found) == 6 * RATE
    np.testing.assert_array_equal(found, np.concatenate([decoded_sound(part, "part", RATE) for part in parts]))


def test_the_limit_of_length_is_for_all_the_parts_of_a_file(monkeypatch):
    monkeypatch.setattr("ptpattern.media.sounds.MOST_SECONDS", 3)

    with pytest.raises(pp.InputError, match="chain lasts 4 s"):
        decoded_sound(recorded(tone(2), format="OGG") * 2, "chain", RATE)


def test_the_name_of_an_mp3_does_not_make_a_file_one():
    content = recorded(np.random.default_rng(0).normal(0, 0.02, RATE), format="WAV")

    np.testing.assert_array_equal(decoded_sound(content, "x.mp3", RATE), read(content))
    with pytest.raises(pp.InputError, match=r"cannot read x\.mp3"):
        decoded_sound(np.random.default_rng(0).bytes(10**6), "x.mp3", RATE)
