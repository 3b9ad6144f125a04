"""Images and recordings as instruments and phones save them."""

import io
import struct
import zipfile
import zlib

import numpy as np
import pytest
import soundfile
from PIL import Image

import ptpattern as pp
from ptpattern.media.images import decoded_image, in_8_bits
from ptpattern.media.sounds import decoded_sound
from tests.media.conftest import chirp, picture, table_of


def png_of_16_bit_colour(counts):
    def chunk(name, content):
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    header = struct.pack(">IIBBBBB", counts.shape[1], counts.shape[0], 16, 2, 0, 0, 0)
    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in counts)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("name", ["grey.png", "grey.tif", "colour.png"])
def test_an_image_of_16_bits_keeps_every_count(name, tmp_path):
    counts = np.random.default_rng(0).integers(0, 4096, (8, 8, 3), np.uint16)
    if name.startswith("grey"):
        Image.fromarray(counts[..., 0].copy()).save(tmp_path / name)
        counts = counts[..., [0, 0, 0]]
    else:
        (tmp_path / name).write_bytes(png_of_16_bit_colour(counts))
    X = table_of(*[tmp_path / name] * 4)

    vectors = pp.Classifier(pp.KNN(1)).fit(X, [0, 1, 0, 1]).schema_.encode(X)

    np.testing.assert_allclose(65_535 * vectors[0], counts.transpose(2, 0, 1).ravel(), atol=0.01)
    brightened = in_8_bits(decoded_image((tmp_path / name).read_bytes(), name), white=4095)
    np.testing.assert_allclose(brightened, counts * (255 / 4095), atol=0.51)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF"])
def test_an_image_is_upright_whatever_tags_stand_beside_its_orientation(orientation, form):
    from PIL import ImageOps

    def saved(*tags):
        entries = [struct.pack("<HHIHH", 0x0112, 3, 1, orientation, 0), *tags]
        exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + b"".join(entries) + bytes(4)
        Image.fromarray(picture(True, 0)[:12]).save(file := io.BytesIO(), form, exif=exif)
        return file

    expected = ImageOps.exif_transpose(Image.open(saved())).convert("RGB")
    resolution_as_text = [struct.pack("<HHI4s", 0x011A, 2, 3, b"72\0")] * (form != "TIFF")

    np.testing.assert_array_equal(in_8_bits(decoded_image(saved(*resolution_as_text).getvalue(), "photo")), expected)


def recorded(samples, form, rate=8000):
    soundfile.write(file := io.BytesIO(), samples, rate, format=form)
    return bytearray(file.getvalue())


def test_channels_in_opposite_phase_do_not_cancel():
    wave = chirp(True, 0)

    np.testing.assert_allclose(
        decoded_sound(recorded(np.column_stack([wave, -wave]), "WAV"), "x", 8000), wave, atol=1e-4
    )


def test_a_flac_that_does_not_state_its_length_is_read_whole():
    content = recorded(wave := np.tile(chirp(True, 0), 30), "FLAC")
    content[21] &= 0xF0
    content[22:42] = bytes(20)  # the number of samples, and their checksum

    np.testing.assert_allclose(decoded_sound(content, "x", 8000), wave, atol=1e-4)


def test_an_absurd_rate_is_refused_before_any_resampling():
    with pytest.raises(pp.InputError, match="the limit is 768,000"):
        decoded_sound(recorded(np.zeros(2000), "WAV", rate=49_999_991), "x", 16_000)


@pytest.mark.parametrize(
    ("count", "size", "words"), [(2, 11 * 10**6, "for a text is 10 MB"), (6, 10**6, "6 MB in all")]
)
def test_texts_that_unpack_to_too_much_are_refused(count, size, words, tmp_path, monkeypatch):
    monkeypatch.setattr("ptpattern.io.formats.folders._MOST_TEXT", 5 * 10**6)
    with zipfile.ZipFile(tmp_path / "texts.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(count):
            archive.writestr(f"{'ab'[number % 2]}/{number}.txt", "a" * size)

    with pytest.raises(pp.InputError, match=words):
        pp.read_table(tmp_path / "texts.zip")
