"""Arrays as pictures inside the page. They hold no text: all of that is HTML."""

import base64
import io
import math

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


def shade(value: float) -> str:
    """One of the `shades`, for a style sheet."""
    return _SHADES[round(min(max(value, 0), 1) * (len(_SHADES) - 1))]


_SHADES = [f"#{bytes(colour).hex()}" for colour in shades(np.linspace(0, 1, 256))]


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


def drawn(arrays: np.ndarray) -> list[Markup]:
    """Each array of a batch as an image or, if it is not shaped like one, as a strip of shades."""
    if (frames := _frames(arrays)) is None:
        return [_barcode(row.ravel()) for row in _scaled(arrays)]
    # Each channel has its own scale of brightness, or depth would vanish beside colour.
    return list(map(_thumbnail, np.stack(list(map(_scaled, frames.swapaxes(0, 1))), axis=1)))


def _frames(arrays: np.ndarray) -> np.ndarray | None:
    """A batch of images as (N, frames, H, W, 1 or 3). Channels that are not RGB become frames."""
    if arrays.ndim not in (3, 4, 5):
        return None
    arrays = arrays[..., None] if arrays.ndim == 3 else arrays
    first, middle, last = arrays.shape[-3:]
    if (middle == last != first) or (first != middle and first < last):
        arrays = np.moveaxis(arrays, -3, -1)
    if arrays.shape[-1] != 3:
        arrays = np.moveaxis(arrays, -1, -3)[..., None]
    shape = arrays.shape[-3:]
    return arrays.reshape(len(arrays), -1, *shape) if min(shape[:2]) >= 3 else None


def _scaled(arrays: np.ndarray) -> np.ndarray:
    scaled = arrays.astype(np.float32) - np.nanmin(arrays).astype(np.float32)
    return np.nan_to_num(scaled / (np.nanmax(scaled) or 1))


def _thumbnail(frames: np.ndarray) -> Markup:
    """Frames whose values are from 0 to 1, side by side in rows."""
    n_rows = max(math.isqrt(len(frames) // 2), 1)
    across, side = -(-len(frames) // n_rows), THUMBNAIL // min(len(frames), 2)
    tiles = []
    for pixels in (frames * 255).round().astype(np.uint8):
        tiles.append(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
        tiles[-1].thumbnail((side, side), Image.Resampling.BOX)
    width, height = tiles[0].width + 1, tiles[0].height + 1
    sheet = Image.new(tiles[0].mode, (across * width - 1, n_rows * height - 1), "white")
    for at, tile in enumerate(tiles):
        sheet.paste(tile, (at % across * width, at // across * height))
    kind = "thumbnail" if n_rows == 1 else "thumbnail tall"
    return _embedded(sheet, "an image observation", kind)


def _barcode(values: np.ndarray) -> Markup:
    """A vector whose values are from 0 to 1, as a strip of shades."""
    image = Image.fromarray(shades(values[None]))
    image = image.resize((min(len(values), THUMBNAIL), 1), Image.Resampling.BOX)
    return _embedded(image, f"a vector of {len(values):,} numbers", "barcode")


def _embedded(image: Image.Image, description: str, kind: str) -> Markup:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    source = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
    return tag("img", src=source, alt=description, class_=kind)
