"""An image as a person sees it: upright, on white, and in 8 bits of red, green and blue."""

import io
from typing import Any

import numpy as np

from ptpattern.errors import InputError, quiet
from ptpattern.media.files import naming

MOST_PIXELS = 80 * 10**6
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")  # none of which runs another program


def opened_image(content: bytes, path: str) -> Any:
    """Read the header alone, and refuse an image that is too large to decode."""
    from PIL import Image

    Image.init()
    limit = f"the limit is {MOST_PIXELS / 1e6:.0f} million pixels. Make it smaller."
    with naming(path), quiet(Image.DecompressionBombWarning):
        try:
            image = Image.open(io.BytesIO(content), formats=[name for name in _FORMATS if name in Image.OPEN])
        except Image.DecompressionBombError:
            raise InputError(f"{path} is far too large: {limit}") from None
    if image.width * image.height > MOST_PIXELS:
        raise InputError(f"{path} has {image.width:,} x {image.height:,} pixels, and {limit}")
    return image


def decoded_image(content: bytes, path: str) -> Any:
    from PIL import Image, ImageOps

    image = opened_image(content, path)
    with naming(path):
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):  # which Pillow would clip at 255
            values = np.asarray(image, np.float32) / (1 if image.mode == "F" else 65_535)
            has_32_bits = image.mode == "I" and image.format == "TIFF"
            if has_32_bits or not 0 <= values.min() <= values.max() <= 1:
                raise InputError(f"{path} has values with no clear black and white. Save it with 8 or 16 bits.")
            image = Image.fromarray((255 * values).round().astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
