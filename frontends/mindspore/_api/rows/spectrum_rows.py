"""Fourier and cosine transforms."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.algebra import spectra
from gradloom.frontends.common.arrays.basics.argument_types import Extents
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.spellings import Meaning, expose

_FORMS = {"": ("n", "axis", "-1"), "2": ("s", "axes", "(-2, -1)"), "n": ("s", "axes", "None")}
"""By a name's ending, what it calls its lengths and its axes, and the default axes."""


def _transforms(meaning: Meaning, forward: str, inverse: str) -> None:
    for stem in (forward, inverse):
        for ending, (lengths, axes, usual) in _FORMS.items():
            rest = f"={usual}, norm=None) -> lengths={lengths}, inverse={stem == inverse}"
            expose(
                meaning,
                ops=f"{stem}{ending}(input, {lengths}=None, dim{rest}",
                numpy_fft=f"{stem}{ending}(a, {lengths}=None, {axes}{rest}",
            )


_transforms(spectra.transform, "fft", "ifft")
_transforms(spectra.transform_of_real, "rfft", "ihfft")
_transforms(spectra.transform_to_real, "hfft", "irfft")
expose(
    spectra.cosine_transform,
    scipy_fft="""dct(x, type=2, n=None, axis=-1, norm=None) -> lengths=n;
        dctn(x, type=2, s=None, axes=None, norm=None) -> lengths=s;
        idct(x, type=2, n=None, axis=-1, norm=None) -> lengths=n, inverse=True;
        idctn(x, type=2, s=None, axes=None, norm=None) -> lengths=s, inverse=True""",
)
expose(
    spectra.centred,
    ops="fftshift(input, dim=None); ifftshift(input, dim=None) -> inverse=True",
    numpy_fft="fftshift(x, axes=None); ifftshift(x, axes=None) -> inverse=True",
)
_FREQUENCIES = """fftfreq(n, d=1.0, dtype=None) -> spacing=d;
    rfftfreq(n, d=1.0, dtype=None) -> spacing=d, one_sided=True"""
expose(spectra.frequencies, ops=_FREQUENCIES, numpy_fft=_FREQUENCIES)
expose(
    spectra.short_time_transform,
    ops="""stft(x, n_fft, hop_length=None, win_length=None, window=None, center=True,
            pad_mode='REFLECT', normalized=False, onesided=None, return_complex=None);
        STFT(n_fft, hop_length, win_length, normalized, onesided, return_complex)(x, window)
            -> center=False""",
)


def _with_size(
    x: Value,
    signal_ndim: int,
    inverse: bool,
    real: bool,
    norm: spectra.Scaling,
    onesided: bool,
    signal_sizes: Extents,
) -> Value:
    """Over the last axes. With `real`, the signal is real, on whichever side it is."""
    if signal_ndim not in (1, 2, 3):
        raise bad_value(f"signal_ndim must be 1, 2 or 3, not {signal_ndim}")
    axes = tuple(range(-signal_ndim, 0))
    if real and onesided and inverse:
        return spectra.transform_to_real(x, signal_sizes or None, axes, norm, inverse)
    if real and onesided:
        return spectra.transform_of_real(x, None, axes, norm)
    whole = spectra.transform(x, None, axes, norm, inverse)
    return ops.real(whole) if real and inverse else whole


expose(
    _with_size,
    ops="""FFTWithSize(signal_ndim, inverse, real, norm='backward', onesided=True,
        signal_sizes=())(x)""",
)
