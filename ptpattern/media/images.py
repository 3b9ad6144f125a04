"""An image as a person sees it: upright, on white, and in red, green and blue. One of 16 bits keeps them all."""

import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ptpattern.errors import InputError, quiet
from ptpattern.media.files import naming

MOST_PIXELS = 80 * 10**6
WHITEST = 2**16 - 1
_ORIENTATION = 0x0112  # the tag in EXIF
_UPRIGHT = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # its values, with Pillow's `Transpose` that undoes each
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


def decoded_image(content: bytes, path: str) -> list[Any]:
    """Return three of Pillow's images, for red, green and blue: of 8 bits, or of floats from 0 to 255."""
    from PIL import Image

    image = opened_image(content, path)
    bands: Sequence[Any]
    with naming(path), quiet(UserWarning):  # of odd tags
        if image.mode.startswith(("I", "F")):  # which Pillow would clip at 255
            values = np.asarray(image, np.float32) / (1 if image.mode == "F" else WHITEST)
            if (image.mode == "I" and image.format == "TIFF") or not 0 <= values.min() <= values.max() <= 1:
                raise InputError(f"{path} has values with no clear black and white. Save it with 8 or 16 bits.")
            bands = [Image.fromarray(255 * values)] * 3
        elif (low := _low_bytes(opened_image(content, path))) is not None:
            values = (256 * np.asarray(image, np.float32) + low) / WHITEST
            opacity = values[..., 3:] if image.mode == "RGBA" else 1
            bands = [Image.fromarray(255 * band) for band in np.moveaxis(1 - opacity * (1 - values[..., :3]), 2, 0)]
        elif image.has_transparency_data:
            bands = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).split()[:3]
        else:
            bands = image.convert("RGB").split()
        turn = _UPRIGHT.get(image.getexif().get(_ORIENTATION))
        return [band if turn is None else band.transpose(Image.Transpose(turn)) for band in bands]


def _low_bytes(image: Any) -> np.ndarray | None:
    """Of 16 bits of colour, Pillow keeps the high byte. Told that the bytes have the other order, it gives the low."""
    modes = {tile.args if isinstance(tile.args, str) else str((tile.args or [""])[0]) for tile in image.tile}
    if len(modes) != 1 or not re.fullmatch("RGBA?;16[BLN]", mode := modes.pop()):
        return None
    other = mode[:-1] + ("L" if mode.endswith("B") else "B")
    arguments = (other if isinstance(tile.args, str) else (other, *tile.args[1:]) for tile in image.tile)
    image.tile = [tile._replace(args=each) for tile, each in zip(image.tile, arguments, strict=True)]
    return np.asarray(image)


def white_of(bands: list[Any]) -> int:
    """Return the greatest count of the camera, of 8 to 16 bits, that an image of 16 bits seems to come from."""
    brightest = max(band.getextrema()[1] for band in bands) * WHITEST / 255 if bands[0].mode == "F" else 0
    return next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits - 0.5)


def in_8_bits(bands: list[Any], white: int = 0) -> Any:
    """Return one image of red, green and blue. One of 16 bits is brightened, to its own `white` if that is greater."""
    from PIL import Image

    if bands[0].mode == "F":
        gain = WHITEST / max(white, white_of(bands))
        bands = [Image.fromarray((gain * np.asarray(band)).round().clip(max=255).astype(np.uint8)) for band in bands]
    return Image.merge("RGB", bands)
