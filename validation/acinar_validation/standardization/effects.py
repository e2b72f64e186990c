"""Simple physical models of what a worse acquisition does to an image. Each takes (rgb, mpp, value, random)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import cv2
import numpy as np
import simplejpeg
from acinar.core.arrays import Rgb
from numpy.random import Generator

Factor = Literal["focus", "noise", "sampling", "lens", "hue", "gamma", "compression"]
_WAVELENGTHS_UM = (0.61, 0.55, 0.465)
_SCANNER_APERTURE = 0.75  # of the usual 20x objective, taken to have made the slide
_EMISSIONS_UM = (0.70, 0.63, 0.56)  # DRAQ5, both, eosin
_CONFOCAL_APERTURE = 0.8
_DISC_SUBSAMPLES = 9


@dataclass(frozen=True)
class Effect:
    title: str
    unit: str
    apply: Callable[[Rgb, float, float, Generator], Rgb]
    defaults: tuple[float, ...]
    bounds: tuple[float, float]
    neutral: float  # where the slide as it was scanned lies among the values
    reach_um: Callable[[float], float] = lambda _: 0.0  # how far a pixel's light spreads
    changes_colour: bool = False


def _defocus(rgb: Rgb, mpp: float, radius_um: float, _: Generator) -> Rgb:
    side = 2 * int(radius_um / mpp + 0.5) + 1
    places_um = (np.arange(side * _DISC_SUBSAMPLES) - side * _DISC_SUBSAMPLES // 2) * mpp / _DISC_SUBSAMPLES
    disc = (np.hypot(*np.meshgrid(places_um, places_um)) <= radius_um).astype(np.float32)
    kernel = cv2.resize(disc, (side, side), interpolation=cv2.INTER_AREA)
    return cv2.filter2D(rgb, -1, kernel / kernel.sum())


def _noise(rgb: Rgb, _: float, sigma_levels: float, random: Generator) -> Rgb:
    """Shot noise, which grows with the root of the light. `sigma_levels` is its size on white."""
    noise = random.standard_normal(rgb.shape, np.float32) * np.sqrt(rgb * np.float32(sigma_levels**2 / 255))
    return cv2.add(rgb, noise, dtype=cv2.CV_8U)


def _emission_noise(rgb: Rgb, mpp: float, sigma_levels: float, random: Generator) -> Rgb:
    """For fluorescence packed dark on white, where the light is in the dark parts."""
    return 255 - _noise(255 - rgb, mpp, sigma_levels, random)


def _lens_sigma_um(wavelength_um: float, aperture: float, own_aperture: float = _SCANNER_APERTURE) -> float:
    """The Gaussian that widens the scanner's Airy disc to that of a weaker lens."""
    return float(0.21 * wavelength_um * np.sqrt(aperture**-2 - own_aperture**-2))


def _lens(
    rgb: Rgb,
    mpp: float,
    aperture: float,
    _: Generator,
    wavelengths_um: tuple[float, ...] = _WAVELENGTHS_UM,
    own_aperture: float = _SCANNER_APERTURE,
) -> Rgb:
    sigmas_px = [_lens_sigma_um(wavelength_um, aperture, own_aperture) / mpp for wavelength_um in wavelengths_um]
    return cv2.merge([cv2.GaussianBlur(c, (0, 0), sigma) for c, sigma in zip(cv2.split(rgb), sigmas_px, strict=True)])


def _hue(rgb: Rgb, _: float, degrees: float, __: Generator) -> Rgb:
    """A turn about the grey axis, so glass stays as it is."""
    return cv2.transform(rgb, cv2.Rodrigues(np.full(3, np.radians(degrees) / np.sqrt(3)))[0])


def _gamma(rgb: Rgb, _: float, gamma: float, __: Generator) -> Rgb:
    return cv2.LUT(rgb, (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8))


def _jpeg(rgb: Rgb, _: float, quality: float, __: Generator) -> Rgb:
    stream = simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), round(quality), colorsubsampling="420")
    return np.asarray(simplejpeg.decode_jpeg(stream))


EFFECTS: dict[Factor, Effect] = {
    "focus": Effect("Focus", "blur radius in µm", _defocus, (1, 2, 4), (0.1, 30), 0, lambda radius_um: radius_um),
    "noise": Effect("Noise", "standard deviation in grey levels", _noise, (5, 10, 20), (0.1, 100), 0),
    # The slide's own reader does the resampling.
    "sampling": Effect("Sampling density", "µm per pixel", lambda rgb, *_: rgb, (1.1, 1.35, 2), (0.1, 7), 0),
    "lens": Effect(
        "Lens",
        "numerical aperture",
        _lens,
        (0.45, 0.25, 0.1),
        (0.02, 0.7),
        _SCANNER_APERTURE,
        lambda aperture: 4 * _lens_sigma_um(max(_WAVELENGTHS_UM), aperture),
    ),
    "hue": Effect("Scanner colour: hue", "degrees", _hue, (-20, -10, 10, 20), (-180, 180), 0, changes_colour=True),
    "gamma": Effect("Scanner colour: tone", "gamma", _gamma, (0.6, 0.8, 1.25, 1.6), (0.1, 10), 1, changes_colour=True),
    "compression": Effect("Compression", "JPEG quality", _jpeg, (70, 30, 10), (1, 100), 101),
}

FLUORESCENCE_EFFECTS: dict[Factor, Effect] = {
    "focus": EFFECTS["focus"],
    "noise": replace(EFFECTS["noise"], apply=_emission_noise, defaults=(10, 20, 40)),
    "sampling": replace(EFFECTS["sampling"], defaults=(0.69, 1.4, 2)),
    "lens": replace(
        EFFECTS["lens"],
        apply=partial(_lens, wavelengths_um=_EMISSIONS_UM, own_aperture=_CONFOCAL_APERTURE),
        neutral=_CONFOCAL_APERTURE,
        reach_um=lambda aperture: 4 * _lens_sigma_um(max(_EMISSIONS_UM), aperture, _CONFOCAL_APERTURE),
    ),
}
