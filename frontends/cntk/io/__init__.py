"""`cntk.io`: minibatch sources, and the files that they read."""

from typing import Any

import numpy as np  # Scripts rely on getting this from a star import.

from gradloom.frontends.cntk.core import Value
from gradloom.frontends.cntk.io import transforms
from gradloom.frontends.cntk.io.deserializers import (
    Base64ImageDeserializer,
    CBFDeserializer,
    CTFDeserializer,
    ImageDeserializer,
)
from gradloom.frontends.cntk.io.minibatch_source import (
    MinibatchSource,
    TraceLevel,
    text_format_minibatch_source,
)
from gradloom.frontends.cntk.io.python_sources import MinibatchSourceFromData, UserMinibatchSource
from gradloom.frontends.cntk.io.speech_deserializers import (
    HTKFeatureDeserializer,
    HTKMLFBinaryDeserializer,
    HTKMLFDeserializer,
)
from gradloom.frontends.cntk.io.streams import (
    DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS,
    FULL_DATA_SWEEP,
    INFINITE_SAMPLES,
    INFINITELY_REPEAT,
    MinibatchData,
    StreamConfiguration,
    StreamDef,
    StreamDefs,
    StreamInformation,
)
from gradloom.frontends.cntk.io.text_format import _is_tensor as _is_tensor
from gradloom.frontends.cntk.io.text_format import sequence_to_cntk_text_format
from gradloom.frontends.cntk.io.user_deserializer import UserDeserializer
from gradloom.frontends.cntk.variables import Record
from gradloom.frontends.common.script.location import missing_name

__all__ = [
    "DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS",
    "FULL_DATA_SWEEP",
    "INFINITELY_REPEAT",
    "INFINITE_SAMPLES",
    "Base64ImageDeserializer",
    "CBFDeserializer",
    "CTFDeserializer",
    "HTKFeatureDeserializer",
    "HTKMLFBinaryDeserializer",
    "HTKMLFDeserializer",
    "ImageDeserializer",
    "MinibatchData",
    "MinibatchSource",
    "MinibatchSourceFromData",
    "Record",
    "StreamConfiguration",
    "StreamDef",
    "StreamDefs",
    "StreamInformation",
    "TraceLevel",
    "UserDeserializer",
    "UserMinibatchSource",
    "Value",
    "np",
    "sequence_to_cntk_text_format",
    "text_format_minibatch_source",
    "transforms",
]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
