"""The deserializers of HTK's features and labels."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from gradloom.frontends.cntk.io.deserializers import Deserializer, Layout, declared_width
from gradloom.frontends.cntk.io.streams import StreamDef
from gradloom.frontends.common.script.location import bad_usage, bad_value
from gradloom.runtime.data.readers.htk import FeatureScript
from gradloom.runtime.data.readers.mlf import BinaryLabels, TextLabels
from gradloom.runtime.data.readers.utterances import FrameStream, Utterances


class SpeechDeserializer(Deserializer):
    """Its streams name their own files. Those of one source are opened together."""

    def __init__(self, streams: Mapping[str, StreamDef], file_argument: str) -> None:
        super().__init__(streams)
        for name, stream in streams.items():
            if stream.stream_alias is not None:
                raise bad_value(f"the stream '{name}' of {self.kind} takes no field")
            if not getattr(stream, file_argument):
                raise bad_value(f"the stream '{name}' of {self.kind} needs {file_argument}=...")
            declared_width(name, stream)

    @abstractmethod
    def open_stream(self, name: str, by_frame: bool) -> FrameStream: ...


class HTKFeatureDeserializer(SpeechDeserializer):
    kind, takes = "HTKFeatureDeserializer", ("scp", "context", "broadcast")

    def __init__(self, streams: Mapping[str, StreamDef]) -> None:
        super().__init__(streams, "scp")

    def open_stream(self, name: str, by_frame: bool) -> FrameStream:
        stream = self.streams[name]
        return FeatureScript(
            Path(stream.scp),
            declared_width(name, stream),
            stream.context or (0, 0),
            bool(stream.broadcast),
            stream.max_sequence_length,
        )

    def layouts(self) -> dict[str, Layout]:
        return {
            name: Layout((declared_width(name, x) * (1 + sum(x.context or ())),), is_sparse=False)
            for name, x in self.streams.items()
        }


class _LabelDeserializer(SpeechDeserializer):
    takes = ("mlf",)

    def __init__(self, streams: Mapping[str, StreamDef]) -> None:
        super().__init__(streams, "mlf")
        if len(streams) > 1:
            raise bad_value(f"{self.kind} takes one stream, not {list(streams)}")
        (stream,) = streams.values()
        listed = stream.mlf if isinstance(stream.mlf, list | tuple) else [stream.mlf]
        self._paths = [Path(path) for path in listed]

    def layouts(self) -> dict[str, Layout]:
        streams = self.streams.items()
        return {name: Layout((declared_width(name, x),), is_sparse=True) for name, x in streams}


class HTKMLFDeserializer(_LabelDeserializer):
    kind = "HTKMLFDeserializer"

    def __init__(
        self,
        label_mapping_file: str | os.PathLike[str],
        streams: Mapping[str, StreamDef],
        phoneBoundaries: bool = False,
    ) -> None:
        super().__init__(streams)
        if not label_mapping_file:
            raise bad_value(f"{self.kind} needs a label_mapping_file, with a state on each line")
        self._states = Path(label_mapping_file)
        self._boundaries = bool(phoneBoundaries)

    def open_stream(self, name: str, by_frame: bool) -> FrameStream:
        if by_frame and self._boundaries:
            raise bad_usage("phoneBoundaries needs whole utterances, and so no frame_mode")
        classes = declared_width(name, self.streams[name])
        return TextLabels(self._paths, self._states, classes, self._boundaries)


class HTKMLFBinaryDeserializer(_LabelDeserializer):
    kind = "HTKMLFBinaryDeserializer"

    def open_stream(self, name: str, by_frame: bool) -> FrameStream:
        return BinaryLabels(self._paths, declared_width(name, self.streams[name]), boundaries=False)


def open_utterances(files: Sequence[SpeechDeserializer], by_frame: bool) -> Utterances:
    streams = {name: file.open_stream(name, by_frame) for file in files for name in file.streams}
    name, first = next(iter(streams.items()))
    if first.is_broadcast:
        raise bad_value(f"the stream '{name}' is broadcast, so another must come before it")
    return Utterances(streams, by_frame)
