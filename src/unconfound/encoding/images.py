"""Image files as arrays."""

from pathlib import Path

import numpy as np

from unconfound.data.dataset import MOST_CHANNELS
from unconfound.errors import InputError
from unconfound.system.library_warnings import ignoring

MOST_PIXELS = 80_000_000  # a small file can unpack to more than memory holds
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP"]


def read_image(path: Path, size: int) -> np.ndarray:
    """Upright, in RGB from 0 to 1, with transparency over white, and stretched to size × size."""
    from PIL import Image, ImageOps  # only a model of image files needs it

    try:
        with ignoring(module="PIL"), Image.open(path, formats=_FORMATS) as file:
            if file.width * file.height > MOST_PIXELS:
                raise ValueError(f"it has over {MOST_PIXELS:,} pixels")
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):  # converting would clip it at 255
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            elif image.mode in ("I", "F"):
                raise ValueError("32-bit images have no fixed range")
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            image = image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"The image {path} cannot be read: {error}. Replace it, or remove its row.") from error
    return np.asarray(image, np.float32) / 255


def channels_last(images: np.ndarray) -> np.ndarray:
    """Rows × height × width × channels, from images whose channels come first or last, or are absent."""
    if images.ndim == 3:
        return images[..., None]
    return images if images.shape[3] <= MOST_CHANNELS else np.moveaxis(images, 1, 3)


def as_picture(image: np.ndarray) -> np.ndarray:
    """One image of any layout and range, in RGB from 0 to 1."""
    pixels = np.nan_to_num(channels_last(image[None])[0].astype(np.float64))
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]]
    return (pixels - pixels.min()) / (np.ptp(pixels) or 1.0)
