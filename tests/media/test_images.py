"""The ways in which an image may lay out its samples. Each is held to the samples that were written."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import ptpattern as pp
from ptpattern.media.images import decoded_image
from tests.media.conftest import table_of


def random_samples(channels, dtype="uint16"):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (20, 24, channels), dtype, endpoint=True)


def tiff(samples, is_planar=False, **options):
    file = io.BytesIO()
    if samples.shape[2] > 1:
        options["planarconfig"] = "separate" if is_planar else "contig"
    tifffile.imwrite(file, (np.moveaxis(samples, 2, 0) if is_planar else samples).squeeze(), **options)
    return file.getvalue()


def assert_shows(content, expected, white=65_535):
    """Hold an image to the nearest of so many levels."""
    found = np.dstack(decoded_image(content, "image")) / 255
    np.testing.assert_allclose(found, np.broadcast_to(expected, found.shape), rtol=0, atol=0.51 / white)


def on_white(x):
    return x[..., :-1] * x[..., -1:] + 1 - x[..., -1:]


COLOURS = {
    "grey": ("minisblack", 1, None, lambda x: x),
    "white is zero": ("miniswhite", 1, None, lambda x: 1 - x),
    "grey with alpha": ("minisblack", 2, ["unassalpha"], on_white),
    "RGB": ("rgb", 3, None, lambda x: x),
    "RGB with alpha": ("rgb", 4, ["unassalpha"], on_white),
    "RGB times alpha": ("rgb", 4, ["assocalpha"], lambda x: np.minimum(x[..., :3] + 1 - x[..., 3:], 1)),
    "RGB with infrared": ("rgb", 4, ["unspecified"], lambda x: x[..., :3]),
    "CMYK": ("separated", 4, None, lambda x: (1 - x[..., :3]) * (1 - x[..., 3:])),
}
STORAGE = [{}, {"byteorder": ">", "compression": "lzw", "predictor": True}, {"tile": (16, 16), "bigtiff": True}]


@pytest.mark.parametrize("colours", COLOURS)
@pytest.mark.parametrize(("dtype", "is_planar"), [("uint16", False), ("uint16", True), ("uint8", True)])
@pytest.mark.parametrize("storage", STORAGE, ids=["plain", "compressed", "tiled"])
def test_a_tiff_shows_its_samples(colours, dtype, is_planar, storage):
    photometric, channels, extra, shown = COLOURS[colours]
    samples = random_samples(channels, dtype)
    white = np.iinfo(dtype).max

    content = tiff(samples, is_planar, photometric=photometric, extrasamples=extra, **storage)

    assert_shows(content, shown(samples / white), white)


def test_a_tiff_of_floats_shows_its_samples_and_may_be_trained_on(tmp_path):
    samples = random_samples(3) / 65_535
    (tmp_path / "floats.tif").write_bytes(tiff(samples, photometric="rgb"))
    X = table_of(*[tmp_path / "floats.tif"] * 4)

    assert_shows((tmp_path / "floats.tif").read_bytes(), samples)
    assert pp.Classifier(pp.KNN(1)).fit(X, [0, 1, 0, 1]).schema_.encode(X).shape == (4, 3 * 24 * 24)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_of_16_bits_is_upright(orientation):
    samples = random_samples(3, "uint8")
    image = Image.fromarray(samples)
    image.getexif()[0x0112] = orientation

    content = tiff(samples * np.uint16(257), True, photometric="rgb", extratags=[(0x0112, "H", 1, orientation)])

    assert_shows(content, np.asarray(ImageOps.exif_transpose(image)) / 255)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (tiff(random_samples(3), True, photometric="minisblack"), "not colours"),
        (tiff(random_samples(1, "int16")), "no clear black and white"),
        (tiff(random_samples(1, "uint32")), "no clear black and white"),
        (tiff(random_samples(1) / 100), "no clear black and white"),
        (tiff(random_samples(3), True, photometric="rgb")[:-200], "cannot read"),
        (tiff(random_samples(3), photometric="rgb", compression="lzw")[:-200], "cannot read"),
        (imagecodecs.png_encode(random_samples(3))[:-200], "cannot read"),
    ],
    ids=["bands", "signed", "32 bits", "floats", "cut", "cut and compressed", "cut PNG"],
)
def test_a_file_that_makes_no_clear_picture_is_named(content, words):
    with pytest.raises(pp.InputError, match=words) as refusal:
        decoded_image(content, "scan")

    assert "scan" in str(refusal.value)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_png_of_16_bits_shows_its_samples(channels):
    samples = random_samples(channels)
    expected = samples / 65_535 if channels % 2 else on_white(samples / 65_535)

    assert_shows(imagecodecs.png_encode(samples), expected)


@pytest.mark.parametrize("white", [1023, 4095, 65_535])
@pytest.mark.parametrize("magic", ["P2", "P3", "P5", "P6"])
def test_a_ppm_of_over_8_bits_shows_its_samples(magic, white):
    samples = random_samples(3 if magic in ("P3", "P6") else 1) & white
    as_text = " ".join(map(str, samples.ravel())).encode()
    body = as_text if magic in ("P2", "P3") else samples.astype(">u2").tobytes()

    assert_shows(f"{magic}\n# a comment\n24 20\n{white}\n".encode() + body, samples / white)
