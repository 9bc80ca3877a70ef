"""Image files as arrays."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.errors import InputError
from unconfound.extras import require

MOST_PIXELS = 80_000_000
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP"]


def read_image(path: Path, size: int) -> np.ndarray:
    """Upright, in RGB from 0 to 1, with transparency over white, and stretched to size × size."""
    image_module, operations = (
        require(f"PIL.{name}", "pretrained", "Reading images") for name in ("Image", "ImageOps")
    )
    try:
        with warnings.catch_warnings(action="ignore"), image_module.open(path, formats=_FORMATS) as file:
            if file.width * file.height > MOST_PIXELS:
                raise ValueError(f"it has over {MOST_PIXELS:,} pixels")
            image = operations.exif_transpose(file)
            if image.mode.startswith("I;16"):  # converting would clip it at 255
                image = image_module.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            elif image.mode in ("I", "F"):
                raise ValueError("32-bit images have no fixed range")
            if image.has_transparency_data:
                image = image_module.alpha_composite(
                    image_module.new("RGBA", image.size, "white"), image.convert("RGBA")
                )
            image = image.convert("RGB").resize((size, size), image_module.Resampling.BICUBIC)
    except (OSError, ValueError, SyntaxError, image_module.DecompressionBombError) as error:
        raise InputError(f"The image {path} cannot be read: {error}. Replace it, or remove its row.") from error
    return np.asarray(image, np.float32) / 255


def require_readable(paths: pd.Series) -> None:
    """Decoding is quick beside an encoder, so a bad file is found before the long work."""
    for path in paths:
        read_image(Path(path), 1)
