"""The spellings that old scripts use and that other libraries have since dropped.

Every Python process under `gradloom run` loads this, so it holds only text.
"""

import re
import sys
from typing import NamedTuple


class Drop(NamedTuple):
    """The release of a library that dropped something."""

    package: str
    """As pip knows it, or "Python"."""
    version: str
    is_too_old: bool = False
    """Whether Gradloom itself cannot work with the releases before it."""
    back_in: str = "9999"

    def __str__(self) -> str:
        return f"{self.package} {self.version}"

    def applies_to(self, version: str) -> bool:
        return _numbers(self.version) <= _numbers(version) < _numbers(self.back_in)

    def remedy(self) -> str:
        if self.is_too_old:
            return f"Gradloom needs a later {self.package} than had it, so that code must change"
        if self.package == "Python":
            return f"Use a Python before {self.version}"
        return f"To get it back: pip install '{self.package}<{self.version}'"


class Dropped(NamedTuple):
    drop: Drop
    path: str
    """`module:name` or `module:Class.name`."""
    now: str
    """The path of what it means, or the name of a function in `replacements`."""
    use: str = ""
    """For a function that is still there, the use of it that has gone."""

    @property
    def dotted(self) -> str:
        return self.path.replace(":", ".")

    def __str__(self) -> str:
        return self.use or self.dotted


class Lost(NamedTuple):
    """What cannot be restored."""

    drop: Drop
    what: str
    """A dotted name, or else words."""
    error: str = ""
    """For words, a pattern for the message that a script gets."""
    instead: str = ""


def _numbers(version: str) -> list[int]:
    return [int(x) for x in re.findall(r"\d+", version)[:2]]


def _renamed(drop: Drop, module: str, home: str, names: str) -> list[Dropped]:
    """Each word is `old=new`, or a name that is the same in its new home."""
    pairs = (word.partition("=") for word in names.split())
    return [Dropped(drop, f"{module}:{old}", f"{home}:{new or old}") for old, _, new in pairs]


def _rewritten(drop: Drop, owner: str, names: str) -> list[Dropped]:
    return [Dropped(drop, owner + name, name) for name in names.split()]


def _lost(drop: Drop, owner: str, names: str) -> list[Lost]:
    return [Lost(drop, owner + name) for name in names.split()]


_NUMPY_1_23, _NUMPY_1_24 = Drop("numpy", "1.23", True), Drop("numpy", "1.24", True)
_NUMPY_2, _NUMPY_2_3, _NUMPY_2_4 = Drop("numpy", "2"), Drop("numpy", "2.3"), Drop("numpy", "2.4")
_PILLOW_10, _PYYAML_6 = Drop("pillow", "10", True), Drop("PyYAML", "6")
_SCIPY_1_3 = Drop("scipy", "1.3", True)
_ONE_ELEMENT = "an array of one element as a number"

RESTORED = [
    *_renamed(_NUMPY_1_24, "numpy", "builtins", "int float complex object str unicode=str"),
    *_renamed(_NUMPY_1_24._replace(back_in="2"), "numpy", "builtins", "bool long=int"),
    *_rewritten(_NUMPY_1_23, "numpy:", "asscalar"),
    *_renamed(
        _NUMPY_2,
        "numpy",
        "numpy",
        """Inf=inf Infinity=inf infty=inf PINF=inf NaN=nan NAN=nan bool8=bool_ float_=float64
        complex_=complex128 cfloat=complex128 longfloat=longdouble string_=bytes_ unicode_=str_
        int0=intp uint0=uintp object0=object_ product=prod cumproduct=cumprod alltrue=all
        sometrue=any round_=round mat=asmatrix""",
    ),
    Dropped(_NUMPY_2, "numpy:math", "math:"),
    Dropped(_NUMPY_2, "numpy.lib:pad", "numpy:pad"),
    *_rewritten(_NUMPY_2, "numpy:", "NINF asfarray sctypes"),
    *_rewritten(_NUMPY_2, "numpy:ndarray.", "ptp"),
    Dropped(_NUMPY_2_3, "numpy:ndarray.tostring", "numpy:ndarray.tobytes"),
    Dropped(_NUMPY_2_3, "numpy:fromstring", "from_bytes", "numpy.fromstring of binary data"),
    *_renamed(_NUMPY_2_4, "numpy", "numpy", "trapz=trapezoid"),
    *_rewritten(_NUMPY_2_4, "numpy:", "in1d"),
    Dropped(_NUMPY_2_4, "numpy:ndarray.__float__", "sole_element", _ONE_ELEMENT),
    Dropped(_NUMPY_2_4, "numpy:ndarray.__int__", "sole_element", _ONE_ELEMENT),
    *_renamed(
        _PILLOW_10, "PIL.Image", "PIL.Image", "ANTIALIAS=LANCZOS LINEAR=BILINEAR CUBIC=BICUBIC"
    ),
    *_rewritten(_PILLOW_10, "PIL.ImageDraw:ImageDraw.", "textsize"),
    *_rewritten(_PILLOW_10, "PIL.ImageFont:FreeTypeFont.", "getsize"),
    *_rewritten(_PILLOW_10, "PIL.ImageFont:ImageFont.", "getsize"),
    Dropped(_PYYAML_6, "yaml:load", "load_safely", "yaml.load with no loader"),
    Dropped(_PYYAML_6, "yaml:load_all", "load_safely", "yaml.load_all with no loader"),
    *_renamed(
        Drop("scipy", "1.14"),
        "scipy.integrate",
        "scipy.integrate",
        "trapz=trapezoid cumtrapz=cumulative_trapezoid",
    ),
    *_renamed(
        Drop("scipy", "1.13"),
        "scipy.signal",
        "scipy.signal.windows",
        "bartlett blackman gaussian hamming hann kaiser",
    ),
    *_renamed(
        Drop("Python", "3.10", True),
        "collections",
        "collections.abc",
        """Callable Collection Container Generator Hashable ItemsView Iterable Iterator KeysView
        Mapping MutableMapping MutableSequence MutableSet Reversible Sequence Set Sized
        ValuesView""",
    ),
    *_renamed(Drop("Python", "3.8", True), "time", "time", "clock=process_time"),
]

LOST = [
    Lost(
        _NUMPY_1_24,
        "arrays of rows that differ in length",
        "has an inhomogeneous shape",
        "Give dtype=object",
    ),
    Lost(_NUMPY_2, "copy=False where a copy is needed", "Unable to avoid copy while creating"),
    Lost(_NUMPY_2, "integers that do not fit an array's type", r"integer \S+ out of bounds for"),
    *_lost(_NUMPY_2, "numpy.", "cast find_common_type issubsctype obj2sctype msort recfromcsv"),
    *_lost(_NUMPY_2, "numpy.", "ComplexWarning RankWarning VisibleDeprecationWarning"),
    *_lost(_NUMPY_2, "numpy.lib.", "arraypad arraysetops function_base index_tricks shape_base"),
    *_lost(_NUMPY_2, "numpy.ndarray.", "itemset newbyteorder"),
    *_lost(_SCIPY_1_3, "scipy.misc.", "imread imresize imrotate imsave toimage"),
    *_lost(Drop("scipy", "1.12"), "scipy.", "interp"),
    *_lost(Drop("scipy", "1.14"), "scipy.integrate.", "simps"),
    *_lost(Drop("pandas", "2"), "pandas.", "DataFrame.append Series.append Series.iteritems"),
    *_lost(Drop("Python", "3.11", True), "inspect.", "getargspec"),
    *_lost(Drop("Python", "3.12"), "", "distutils imp"),
]

MODULES = frozenset(x.path.partition(":")[0] for x in RESTORED)


def loaded_version(drop: Drop, module: str) -> str:
    """Of the library that an imported module is part of."""
    if drop.package == "Python":
        return sys.version
    return str(getattr(sys.modules[module.partition(".")[0]], "__version__", "0"))
