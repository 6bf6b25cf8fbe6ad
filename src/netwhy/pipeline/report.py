"""Results as they are shown, whether fresh from a run or opened from their folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import polars as pl
from msgspec import structs

from netwhy.causes.summary import FINDINGS_FORMAT, Summary
from netwhy.errors import NetwhyError
from netwhy.methods import method_named, method_names
from netwhy.pipeline.model import Model
from netwhy.pipeline.outputs import summarise
from netwhy.pipeline.stored import read_stored
from netwhy.report.page import notebook_view, page
from netwhy.report.sample import SAMPLE_FORMAT, Sample, arrays, lists, sample_of
from netwhy.report.scene import Pictures, Scene
from netwhy.report.terminal import summary_text
from netwhy.report.wording import ticket
from netwhy.settings import AnyPath

DOTS, FEWEST_DOTS = 5000, 1200  # in a picture, where it is the only section's and where there are many
_REMEDY = "Run the command again that wrote this folder."


@dataclass(repr=False)
class Report:
    """Print it for the terminal's summary. It needs none of the input."""

    summary: Summary  # what findings.json holds
    samples: list[Sample]  # one for each section

    def html(self) -> str:
        """What report.html holds."""
        return page(self.summary, self.scenes)

    def ticket(self, cause: int) -> str:
        """The cause with this id as plain text, whole enough for a team that does not have the report."""
        for section in self.summary.sections:
            if cause in section.cause_ids:
                return ticket(section.causes[section.cause_ids.index(cause)], section)
        ids = ", ".join(str(one.id) for one in self.summary.causes)
        raise NetwhyError(f"There is no cause {cause}. The ids are: {ids or 'none'}.")

    def explain(self, about: str, judged: pl.DataFrame, model: Model, section: int = 0) -> "Report":
        """What `netwhy.explain` says with this model, from a section's `judged_rows` and without judging them again."""
        from netwhy.pipeline.explain import explain_judged

        findings = explain_judged(self.summary.sections[section], judged, about, model)
        summary = summarise([findings], self.summary.reading, findings.counts, self.summary.inputs)
        return Report(summary, [sample_of(findings)])

    def texts(self) -> dict[str, str]:
        """The samples and the methods' own files, by name. Several sections number the latter."""
        own = {
            f"{scene.number}-{name}" if len(self.scenes) > 1 else name: text
            for scene in self.scenes
            for name, text in scene.pictures.files(scene).items()
        }
        samples = msgspec.json.encode({"format": SAMPLE_FORMAT, "sections": self.samples}, enc_hook=lists).decode()
        return {"pictures.json": samples, **own}

    @cached_property
    def scenes(self) -> list[Scene]:
        dots = max(FEWEST_DOTS, DOTS // len(self.samples))
        return [
            Scene(
                section, sample, method_named(section.method).pictures() if sample.detail else Pictures(), dots, number
            )
            for number, (section, sample) in enumerate(zip(self.summary.sections, self.samples, strict=True), start=1)
        ]

    def _repr_html_(self) -> str:
        return notebook_view(self.summary, self.scenes)

    def __repr__(self) -> str:
        return summary_text(self.summary)


def open_report(folder: AnyPath) -> Report:
    """The results that `diagnose` or `check` saved in a folder, ready to be drawn again."""
    folder = Path(folder).expanduser()
    summary = read_stored(folder / "findings.json", Summary, FINDINGS_FORMAT, what="a run's results", remedy=_REMEDY)
    if not all(section.method in (*method_names(), "compare", "explain") for section in summary.sections):
        raise NetwhyError(f"{folder} holds results of another release, which this one cannot draw. {_REMEDY}")
    stored = read_stored(folder / "pictures.json", _Stored, SAMPLE_FORMAT, what="a run's results", remedy=_REMEDY)
    try:
        pairs = zip(summary.sections, stored.sections, strict=True)
        return Report(summary.unpacked(), [_typed(sample, section.method) for section, sample in pairs])
    except (ValueError, LookupError, msgspec.DecodeError) as error:
        raise NetwhyError(f"The files in {folder} do not belong together. {_REMEDY}") from error


class _Stored(msgspec.Struct):
    sections: list[msgspec.Raw]


def _typed(stored: msgspec.Raw, method: str) -> Sample:
    sample = msgspec.json.decode(stored, type=Sample, dec_hook=arrays)
    kind = method_named(method).pictures().detail_type if sample.detail else None
    return structs.replace(sample, detail=sample.detail and msgspec.convert(sample.detail, kind, dec_hook=arrays))
