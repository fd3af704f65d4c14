"""Arrays as pictures inside the page. They hold no text: all of that is HTML."""

import base64
import io

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from decoders.report.markup import Markup, tag
from decoders.support.colours import STATE_COLOURS

RAMP = np.array([(255, 255, 255), (190, 215, 236), (84, 150, 200), (20, 80, 150), (8, 34, 80)])
SCATTER = 640
THUMBNAIL = 96  # the most pixels on a side


def state_colour(state: int) -> str:
    return STATE_COLOURS[state % len(STATE_COLOURS)]


def state_chip(state: int) -> Markup:
    return tag("span", state, class_="state", style=f"background:{state_colour(state)}")


def shades(values: np.ndarray) -> np.ndarray:
    """RGB colours from white at 0 to dark blue at 1."""
    stops = np.linspace(0, 1, len(RAMP))
    return np.stack([np.interp(values, stops, channel) for channel in RAMP.T], -1).astype(np.uint8)


def heatmap(values: np.ndarray, description: str, states: np.ndarray | None = None) -> Markup:
    """A square of shades, with each row's and column's state as a strip of colour beside it."""
    pixels = shades(values)
    if states is not None:
        palette = np.array([ImageColor.getrgb(colour) for colour in STATE_COLOURS], np.uint8)
        strip, width = palette[states % len(palette)], max(len(states) // 36, 1)
        margin = width + width // 3
        pixels = np.pad(pixels, ((margin, 0), (margin, 0), (0, 0)), constant_values=255)
        pixels[:width, margin:], pixels[margin:, :width] = strip, strip[:, None]
    return _embedded(Image.fromarray(pixels), description, "heatmap")


def scatter(points: np.ndarray, states: np.ndarray) -> Markup:
    """Points within the unit square, in the colours of their states."""
    image = Image.new("RGB", (SCATTER, SCATTER), "white")
    pen, radius = ImageDraw.Draw(image), 2 if len(points) > 2_000 else 4
    for (x, y), state in zip((points * SCATTER).tolist(), states.tolist(), strict=True):
        y = SCATTER - y
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), state_colour(state))
    return _embedded(image, "observations, coloured by state", "points")


def as_image(array: np.ndarray) -> np.ndarray | None:
    """One observation as (H, W) or (H, W, 3), or None if it is not shaped like an image."""
    if array.ndim == 3:
        channels = min((2, 0), key=lambda axis: array.shape[axis])
        array = np.moveaxis(array, channels, 2)
        array = array[..., :3] if array.shape[2] in (3, 4) else array.mean(axis=2)
    return array if array.ndim in (2, 3) and min(array.shape[:2]) >= 3 else None


def thumbnail(values: np.ndarray) -> Markup:
    """An image whose values are from 0 to 1."""
    image = Image.fromarray((values * 255).round().astype(np.uint8))
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    return _embedded(image, "an image observation", "thumbnail")


def barcode(values: np.ndarray) -> Markup:
    """A vector whose values are from 0 to 1, as a strip of shades."""
    image = Image.fromarray(shades(values[None]))
    image = image.resize((min(len(values), THUMBNAIL), 1), Image.Resampling.BOX)
    return _embedded(image, f"a vector of {len(values):,} numbers", "barcode")


def _embedded(image: Image.Image, description: str, kind: str) -> Markup:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    source = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
    return tag("img", src=source, alt=description, class_=kind)
