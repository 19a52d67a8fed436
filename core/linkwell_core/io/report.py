"""What a user should know about how their files were read."""

import logging
from dataclasses import dataclass, field

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    # What each table's columns were taken for, and whether that goes without saying.
    readings: dict[str, bool] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was set aside, or not used
    warnings: list[str] = field(
        default_factory=list
    )  # what was read as it is, and may be a mistake

    @property
    def remarks(self) -> list[str]:
        unusual = (reading for reading, is_plain in self.readings.items() if not is_plain)
        return [*dict.fromkeys([*unusual, *self.notes, *self.warnings])]

    def log(self) -> None:
        for remark in self.remarks:
            log.warning("%s", remark)
