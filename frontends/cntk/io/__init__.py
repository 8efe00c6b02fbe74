"""`cntk.io`: minibatch sources, and the files that they read."""

from typing import Any

from gradloom.frontends.cntk.io import transforms
from gradloom.frontends.cntk.io.deserializers import (
    Base64ImageDeserializer,
    CBFDeserializer,
    CTFDeserializer,
    ImageDeserializer,
)
from gradloom.frontends.cntk.io.minibatch_source import MinibatchSource, TraceLevel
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
    StreamDef,
    StreamDefs,
    StreamInformation,
)
from gradloom.frontends.cntk.io.text_format import sequence_to_cntk_text_format
from gradloom.frontends.cntk.io.user_deserializer import UserDeserializer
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
    "StreamDef",
    "StreamDefs",
    "StreamInformation",
    "TraceLevel",
    "UserDeserializer",
    "UserMinibatchSource",
    "sequence_to_cntk_text_format",
    "transforms",
]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
