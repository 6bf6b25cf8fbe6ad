"""Nokia's OMeS counter files: a row for each object and period."""

from datetime import timedelta
from xml.etree.ElementTree import Element

from netwhy.tables.content import Content
from netwhy.tables.counter_files import CounterFile, local_name, result_of, text_of
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import LINE, RawTable


def read(content: Content, options: ReadOptions) -> list[RawTable]:
    """The counters of one file."""
    return _Reader(content).tables()


class _Reader(CounterFile):
    standard, records = "OMeS", ("PMMOResult",)

    def __init__(self, content: Content) -> None:
        super().__init__(content)
        self._period: dict[str, object] = {}

    def opened(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "PMSetup":
            minutes = attributes.get("interval", "")
            if not (minutes.isdecimal() and len(minutes) < 7):
                raise self.error(f"has an interval of {minutes!r}")
            self._period = self.period(self.time_in(attributes.get("startTime", "")), timedelta(minutes=int(minutes)))

    def take(self, record: Element, line: int) -> None:
        """It holds an MO or several, such as a cell and an operator, and measurements under names of their own."""
        objects = [child for child in record if local_name(child.tag) == "MO"]
        parts = ([text_of(part).removeprefix("DN:") for part in one.iter() if text_of(part)] for one in objects)
        names = ["/".join(own) for own in parts if own]
        if not names or not self._period:
            raise self.error("has a result without an MO or outside a PMSetup")
        element = names[0].removeprefix("PLMN-PLMN/").partition("/")[0]
        row = {"object": ",".join(names), "element": element, **self._period, LINE: line}
        for child in record:
            if (tag := local_name(child.tag)) != "MO":
                results = {local_name(one.tag): result_of(one.text) for one in child.iter() if one is not child}
                self.add(row, child.get("measurementType", tag), results)
