"""Small pictures of images and recordings, for the cells of a table."""

import base64
import io

import numpy as np

from ptpattern.features.plain_encoders import log_mel
from ptpattern.media.files import read_bytes
from ptpattern.media.images import decoded_image, in_8_bits

_SIDE = 96  # pixels


class Thumbnail(str):
    """The name of a file, with its picture as a data URL."""

    source: str


def thumbnail(path: str, kind: str, name: str) -> Thumbnail:
    """Return a small picture of an image, or a recording's spectrogram with time to the right and pitch upwards."""
    from PIL import Image, ImageOps

    if kind == "image":
        image = in_8_bits(decoded_image(read_bytes(path), path))
        image = ImageOps.contain(image, (_SIDE, _SIDE), Image.Resampling.BOX)
    else:
        spectrogram = log_mel(read_bytes(path), path, rate=8000, bands=_SIDE // 2, frames=_SIDE)[::-1]
        image = Image.fromarray((255 * (1 - spectrogram.clip(0, 1))).astype(np.uint8))
    cell = Thumbnail(name)
    stream = io.BytesIO()
    image.save(stream, "png")
    cell.source = f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
    return cell
