"""The registry of sinks. To add one, write its module, add its field to OutputConfig, and add an entry here."""

import pkgutil

from lookonce.sinks.base import Sink
from lookonce.sinks.config import OutputConfig

# The field of OutputConfig that enables a sink -> its class, which is imported only then. Results are written in this
# order, so a result that was printed is in every file.
SINKS = {
    "labels": "lookonce.sinks.dataset:DatasetSink",
    "save": "lookonce.sinks.annotated_media:AnnotatedMediaSink",
    "save_crops": "lookonce.sinks.crops:CropSink",
    "events": "lookonce.sinks.csv:EventCsvSink",
    "csv": "lookonce.sinks.csv:DetectionCsvSink",
    "json": "lookonce.sinks.json_lines:JsonLinesSink",
    "summary": "lookonce.sinks.summary:SummarySink",
    "show": "lookonce.sinks.window:WindowSink",
}


def get_enabled_sinks(config: OutputConfig) -> dict[str, type[Sink]]:
    """Return the classes of the sinks that `config` enables, by field name."""
    names = [name for name in SINKS if getattr(config, name) and not (name == "save" and config.labels)]
    return {name: pkgutil.resolve_name(SINKS[name]) for name in names}
