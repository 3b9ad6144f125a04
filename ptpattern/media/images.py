"""An image as a person sees it: upright, on white, and in red, green and blue. A 16-bit image keeps its depth.

Pillow holds only 8 bits of colour, and misreads several layouts of TIFF. Those files go to tifffile and imagecodecs.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ptpattern.errors import InputError, quiet
from ptpattern.media.files import naming

MOST_PIXELS = 80 * 10**6
WHITEST = 2**16 - 1
_MOST_CHANNELS = 6  # as in Pillow
_LIMIT_MESSAGE = f"the limit is {MOST_PIXELS / 1e6:.0f} million pixels. Make it smaller."
_ORIENTATION = 0x0112  # the tag in EXIF
_UPRIGHT = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # from each orientation to Pillow's `Transpose` that undoes it
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")  # Pillow runs no other program for these
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_CHANNELS = {0: 1, 1: 1, 2: 3, 5: 4}  # the number of channels of white-is-zero, black-is-zero, RGB and CMYK


def longest_side(content: bytes, path: str) -> int:
    """Return the greater of an image's width and height, from its header alone."""
    with naming(path), quiet(UserWarning), _tiff_page(content, path) as page:
        return max(_opened(content, path).size) if page is None else max(page.imagewidth, page.imagelength)


def decoded_image(content: bytes, path: str) -> list[Any]:
    """Return three of Pillow's images, for red, green and blue: of 8 bits, or of floats from 0 to 255."""
    from PIL import Image

    with naming(path), quiet(UserWarning), _tiff_page(content, path) as page:  # Pillow warns of odd tags
        if page is None:
            image = _opened(content, path)
            bands = _bands(image, content, path)
            orientation = image.getexif().get(_ORIENTATION)
        else:
            bands = _tiff_bands(page, path)
            orientation = page.tags.valueof(_ORIENTATION)
        transpose = _UPRIGHT.get(orientation)
        return [band if transpose is None else band.transpose(Image.Transpose(transpose)) for band in bands]


def _opened(content: bytes, path: str) -> Any:
    """Read the header alone, and refuse an image that is too large to decode."""
    from PIL import Image

    Image.init()
    with quiet(Image.DecompressionBombWarning):
        try:
            image = Image.open(io.BytesIO(content), formats=[name for name in _FORMATS if name in Image.OPEN])
        except Image.DecompressionBombError:
            raise InputError(f"{path} is far too large: {_LIMIT_MESSAGE}") from None
    _require_size(image.width, image.height, path)
    return image


def _require_size(width: int, height: int, path: str) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{path} has {width:,} x {height:,} pixels, and {_LIMIT_MESSAGE}")


def _bands(image: Any, content: bytes, path: str) -> Sequence[Any]:
    """Return the red, green and blue of an image that Pillow has opened, decoding it anew if it has over 8 bits."""
    from PIL import Image

    if image.format == "PNG" and content[24] == 16:  # the bit depth in the PNG's header
        import imagecodecs

        values = _intensities(np.atleast_3d(imagecodecs.png_decode(content)), WHITEST, path)
        if values.shape[2] in (2, 4):  # the last channel is the opacity
            return _float_bands(_on_white(values[..., :-1] * values[..., -1:], values[..., -1:]))
        return _float_bands(values)
    if image.format == "PPM" and image.mode == "RGB" and _greatest_value(image) > 255:
        # Pillow keeps 16 bits of grey, and a PPM has the body of a grey image of three times the width.
        magic = "P5" if content.startswith(b"P6") else "P2"
        header = f"{magic} {3 * image.width} {image.height} {_greatest_value(image)}\n"
        with quiet(Image.DecompressionBombWarning):
            grey = Image.open(io.BytesIO(header.encode() + content[image.tile[0].offset :]), formats=["PPM"])
        return _float_bands(_intensities(np.asarray(grey).reshape(image.height, image.width, 3), WHITEST, path))
    if image.mode in ("I", "F"):  # a PGM or PFM, which Pillow would clip at 255
        return _float_bands(_intensities(np.atleast_3d(image), WHITEST if image.mode == "I" else 1, path))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).split()[:3]
    return image.convert("RGB").split()


def _greatest_value(ppm: Any) -> int:
    """Return the white that a PPM's header states. Pillow notes it only for a decoder that has to scale by it."""
    tile = ppm.tile[0]
    return 255 if tile.codec_name == "raw" else tile.args[-1]


@contextmanager
def _tiff_page(content: bytes, path: str) -> Iterator[Any]:
    """Give the first page of a TIFF that has over 8 bits or separate planes, and None for any other image."""
    if not content.startswith(_TIFF_SIGNATURES):
        yield None
        return
    import tifffile

    with io.BytesIO(content) as file:  # unless it is closed, the page's reference cycle keeps it in memory
        page = tifffile.TiffFile(file).pages.first
        suits_pillow = np.max(page.bitspersample) <= 8 and page.planarconfig == tifffile.PLANARCONFIG.CONTIG
        yield None if suits_pillow or page.photometric not in _TIFF_CHANNELS else page


def _require_picture(page: Any, path: str) -> None:
    """Refuse a TIFF that is too large, has no known white, or would lose all its bands but one."""
    _require_size(page.imagewidth, page.imagelength, path)
    is_stack = _TIFF_CHANNELS[page.photometric] == 1 and page.samplesperpixel > 1 and not any(page.extrasamples)
    if is_stack or page.samplesperpixel > _MOST_CHANNELS or page.imagedepth > 1:
        raise InputError(f"{path} has bands or layers that are not colours. Save it as a grey or RGB image.")
    if page.dtype.kind == "i" or (page.dtype.kind != "f" and page.bitspersample > 16):
        raise _no_clear_white(path)


def _tiff_bands(page: Any, path: str) -> list[Any]:
    from PIL import Image
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    _require_picture(page, path)
    is_float = page.dtype.kind == "f"
    greatest = 1 if is_float else 2**page.bitspersample - 1
    white = greatest if is_float or page.bitspersample <= 8 else WHITEST  # 12 bits count as they do when saved as 16
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, channels of a plane)
    samples = np.concatenate(planes, axis=2)
    channels = _TIFF_CHANNELS[page.photometric]
    colours = _intensities(samples[..., :channels], white, path)
    if page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE:  # only if the tag is present
        colours = greatest / white - colours
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        colours = (1 - colours[..., :3]) * (1 - colours[..., 3:])
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    if samples.shape[2] > channels and extra != EXTRASAMPLE.UNSPECIFIED:
        opacity = _intensities(samples[..., [channels]], greatest, path)
        colours = _on_white(colours if extra == EXTRASAMPLE.ASSOCALPHA else colours * opacity, opacity)
    bands = _float_bands(colours)
    if page.bitspersample <= 8:
        return [Image.fromarray(np.asarray(band).round().astype(np.uint8)) for band in bands]
    return bands


def _no_clear_white(path: str) -> InputError:
    return InputError(f"{path} has values with no clear black and white. Save it with 8 or 16 bits.")


def _intensities(samples: np.ndarray, white: int, path: str) -> np.ndarray:
    """Return the samples from 0 for black to 1 for white."""
    values = samples.astype(np.float32) / white
    if not 0 <= values.min() <= values.max() <= 1:
        raise _no_clear_white(path)
    return values


def _on_white(colours: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Put white behind colours that are already multiplied by their opacity."""
    return (colours + (1 - opacity)).clip(max=1)


def _float_bands(colours: np.ndarray) -> list[Any]:
    """Turn (height, width, 1 or 3) values from 0 to 1 into red, green and blue."""
    from PIL import Image

    bands = [Image.fromarray(255 * band) for band in np.moveaxis(colours, 2, 0)]
    return bands if len(bands) == 3 else bands * 3


def white_of(bands: list[Any]) -> int:
    """Return the white, 2^bits - 1, of the camera of 8 to 16 bits that an image seems to come from.

    A camera of 12 bits, for example, may save files of 16 bits whose values stay below 4096.
    """
    brightest = max(band.getextrema()[1] for band in bands) * WHITEST / 255 if bands[0].mode == "F" else 0
    return next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits - 0.5)


def in_8_bits(bands: list[Any], white: int = 0) -> Any:
    """Merge red, green and blue into one RGB image of 8 bits.

    An image of 16 bits is first brightened, so that `white`, or its own `white_of` if that is greater, becomes 255.
    """
    from PIL import Image

    if bands[0].mode == "F":
        gain = WHITEST / max(white, white_of(bands))
        bands = [Image.fromarray((gain * np.asarray(band)).round().clip(max=255).astype(np.uint8)) for band in bands]
    return Image.merge("RGB", bands)
