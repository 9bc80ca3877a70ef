"""Small images, inside the page."""

import base64
import io
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageOps

from unconfound.encoding.readable import PICTURE_SIZE


def picture_addresses(pictures: Iterable[np.ndarray | None], size: int = PICTURE_SIZE) -> list[str]:
    """A data URL for each picture in RGB from 0 to 1."""
    return [_address(picture, size) for picture in pictures if picture is not None]


def _address(picture: np.ndarray, size: int) -> str:
    image = Image.fromarray((255 * picture).round().astype(np.uint8))
    image = ImageOps.pad(image, (size, size), color="white")
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
