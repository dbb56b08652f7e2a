"""The detections as a model-labelled dataset."""

from lookonce.datasets.dataset import Sample, make_objects
from lookonce.datasets.writer import create_writer
from lookonce.inference.result import Result
from lookonce.media.encoding import encode_image
from lookonce.media.sources import get_source_stem, has_media_suffix
from lookonce.sinks.base import Sink, SinkContext
from lookonce.sinks.sequence_state import SequenceState


class DatasetSink(Sink):
    """Copies each image file, and encodes each video frame or array. An interrupted run keeps the images so far."""

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context)
        assert self.config.labels and self.config.save
        self._writer = create_writer(
            self.config.labels, self.config.save, context.class_names, label_model=context.model_name, parameter="save"
        )

    def write(self, result: Result, state: SequenceState) -> None:
        if isinstance(result.image, bytes) and has_media_suffix(result.source):
            file_name = result.source
            content = result.image
        else:
            frame_suffix = "" if result.frame is None else f"_{result.frame:06}"
            file_name = f"{get_source_stem(result.source)}{frame_suffix}.jpg"
            content = encode_image(result.picture(), ".jpg")
        objects = make_objects(result.boxes.astype(float).round(2), result.class_ids)
        self._writer.add_image(Sample(file_name, result.width, result.height, objects), content=content)

    def close(self) -> None:
        self._writer.close()
