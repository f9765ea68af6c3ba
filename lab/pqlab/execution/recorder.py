"""Routes an executor's events to run.json and to the progress display."""

from dataclasses import dataclass

from ..storage.run_metadata import MetadataWriter
from .progress import ProgressDisplay
from .protocol import MeasurementEvent


@dataclass(frozen=True)
class EventRecorder:
    metadata_writer: MetadataWriter
    display: ProgressDisplay

    def handle_event(self, event: MeasurementEvent) -> None:
        if event["event"] == "started":
            host_settings = {key: value for key, value in event.items() if key != "event"}
            self.metadata_writer.write_metadata(**host_settings)
            return
        # Progress events carry the totals too, so that an interrupted run has them.
        self.metadata_writer.record_totals(event["totals"], is_final=event["event"] == "finished")
        if event["event"] == "progress":
            self.display.update_progress(event["fraction"], event["remaining_s"])
