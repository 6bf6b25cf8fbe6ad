"""Finding the identities of subscribers and clients, by a column's name or by their form, and giving them pseudonyms.

A pseudonym is a keyed hash (BLAKE2b). Without a secret key, anyone could hash every phone number and look it up.
"""

import base64
import hashlib
import ipaddress
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from netwhy.columns.glossary import glossary, look_up, matches, names_one, says
from netwhy.errors import NetwhyError
from netwhy.files import locked, write_text
from netwhy.stats.frames import numbers
from netwhy.tables.names import words

KEY_VARIABLE = "NETWHY_PSEUDONYM_KEY"
ROWS_STUDIED, MOST_SERVERS = 500, 50
_PSEUDONYM = re.compile(r"anon-[a-z2-7]{8}")
_HEX = "[0-9A-Fa-f]"
_CLOCK = r"1\d{9}(?:\d{3}){0,2}|20[0-3]\d[01]\d[0-3]\d{3,9}"  # since 1970, or a date and time without marks
_MAC = (
    rf"(?:{_HEX}{{2}}[:-]){{5}}{_HEX}{{2}}(?!:?{_HEX})"
    rf"|(?<![.-])(?:{_HEX}{{4}}[.-]){{2}}{_HEX}{{4}}(?![0-9A-Za-z-])(?<![\d.-]{{14}})"  # Cisco's, Huawei's
    rf"|(?<!-){_HEX}{{12}}(?![0-9A-Za-z])(?<!\d{{12}})"
)
_FORMS = re.compile(
    rf"""(?P<personal>
        (?<![\w.%+-])[\w.%+-]{{1,64}}(?:@|%40)[\w-]{{1,63}}(?:\.[\w-]{{1,63}})*\.[A-Za-z]{{2,}}
        | (?i:imsi|imeisv|imei|msisdn|supi|tel)[-_:= ]{{0,2}}\+?\d{{6,}}
        | (?<!\d)\+[1-9](?:[ ()./-]{{0,2}}\d){{8,14}}(?!\d)
        | (?<![\d-])\d{{2}}[- ]\d{{6}}[- ]\d{{6}}(?:[- ]\d\d?)?(?!\d)  # an IMEI as it is printed
    ) | (?P<mac>
        (?<![0-9A-Za-z])(?:{_MAC})
    ) | (?P<number>
        (?<!\d)(?<!\d[.,])(?!(?:{_CLOCK})(?!\d))(?:\d{{10,16}}|89\d{{17,18}})(?!\d)  # the longest is a SIM's
        | (?<![\w.-])\d{{3}}[- ]\d{{2,3}}[- ]\d{{9,10}}(?![\w-])  # an IMSI in its three parts
        | (?<![\w.-])(?:1[-. ])?(?:\(\d{{3}}\)[ ]?|\d{{3}}[-. ])\d{{3,4}}[-. ]\d{{4}}(?![\w-])  # a phone in 3 groups
        | (?<![\w.-])[6-9]\d{{4}}[ ]\d{{5}}(?![\w.-])  # or in 2
        | (?<![\w.:-])0[1-9](?:(?:[ /-]?\d){{8,10}}|(?:\.\d\d){{4}})(?![\w:-])  # or with a trunk prefix
    ) | (?P<ip>
        (?<!://)(?<!\d)(?<!\d\.)(?:\d{{1,3}}\.){{3}}\d{{1,3}}(?!\d)(?!\.\d+\.)
        | (?<!\d)(?:\d{{1,3}}-){{3}}\d{{1,3}}(?=\.[\w-]+\.[A-Za-z])  # in its reverse name
        | (?<![0-9A-Za-z:])(?:{_HEX}{{0,4}}:){{2,7}}(?:{_HEX}{{1,4}}|(?<=::))(?![0-9A-Za-z]|\.\d)
    )""",
    re.VERBOSE,
)
_COULD_HOLD_ONE = rf"@|%40|[0-9][0-9 ()./:-]{{5}}|{_HEX}{{2}}[:.-]{_HEX}{{2}}|{_HEX}{{12}}|::"  # in polars' dialect
_LABELS = {"ip", "ipv4", "ipv6", "v4", "v6", "mac", "addr", "address", "id", "name", "number", "no", "nr"}
_NO_MEASUREMENTS = {"identity", "device", "serial", "users", "server", "gateway", "place"}  # of the glossary
_NUMBERED_COUNTER = r"^[A-Za-z]\d{4}"  # as Nokia's and ZTE's are
_EQUAL_TO = r"""((?:(?<![<>])=|<>|[(,])\s*['"]?)((?<=['"])[^'"]*|[\w-]+)"""  # a value that is tested for equality
_SHORTEST_PHONE = 7  # digits


def pseudonym_key() -> bytes:
    """From the environment, or else the user's own, which is made when it is first needed."""
    if given := os.environ.get(KEY_VARIABLE):
        return given.encode()
    path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "netwhy" / "pseudonym.key"
    try:
        if not path.exists():
            with locked(path):
                if not path.exists():
                    write_text(path, os.urandom(16).hex(), mode=0o600)
        return path.read_bytes().strip()
    except (OSError, NetwhyError) as error:
        raise NetwhyError(
            f"The input holds identities, and the key for their pseudonyms cannot be kept in {path}. "
            f"Set {KEY_VARIABLE} to a secret of your own."
        ) from error


class Pseudonyms:
    """Gives an identity the same pseudonym in every column and run, however it is punctuated."""

    @cached_property
    def key(self) -> bytes:
        return hashlib.blake2b(pseudonym_key()).digest()

    def of(self, identity: str) -> str:
        if _PSEUDONYM.fullmatch(identity):
            return identity
        plain = identity.strip().lower()
        if number := re.fullmatch(r"(?:[a-z]{3,6}\W{0,2})?([\d +()/-]{9,}|0\d(?:\.\d\d){4})", plain):
            plain = re.sub(r"\D", "", number[1]).lstrip("0")
        elif re.fullmatch(_MAC, plain):
            plain = re.sub(r"\W", "", plain)
        elif ":" in plain:
            with suppress(ValueError):
                plain = str(ipaddress.ip_address(plain))
        digest = hashlib.blake2b(plain.encode(errors="replace"), key=self.key, digest_size=5).digest()
        return f"anon-{base64.b32encode(digest).decode().lower()}"

    def within(self, text: str, kept: Collection[str] = ()) -> str:
        """The text with a pseudonym for each identity, but for the forms that are `kept`: ip, mac or number."""
        return _FORMS.sub(lambda found: self.of(found[0]) if _is_identity(found, kept) else found[0], text)


def without_identities(text: str, hint: int = 0) -> str:
    """Text that quotes cells, without anything in the form of an identity but its last `hint` characters.

    >>> without_identities("no match for 262019876500003, 10.1.2.3, ann@example.org or 12.5 at 10:30:15")
    'no match for …, …, … or 12.5 at 10:30:15'
    """
    return _FORMS.sub(lambda found: f"…{found[0][len(found[0]) - hint :]}" if _is_identity(found) else found[0], text)


def holds_pseudonyms(series: pl.Series) -> bool:
    first = series.drop_nulls().head(20).to_list() if series.dtype in (pl.String, pl.Enum) else []
    return 2 * sum(bool(_PSEUDONYM.fullmatch(value)) for value in first) > len(first)


def identity_columns(rows: pl.DataFrame, readable: Collection[str]) -> list[str]:
    """The columns whose every value is an identity, going by their names or, for numbers, by these rows."""
    return [series.name for series in rows if series.name not in readable and _is_identity_column(series)]


def server_addresses(frame: pl.DataFrame) -> list[str]:
    """The columns of destinations whose IP addresses are servers'."""
    destinations = [name for name, kind in frame.schema.items() if kind == pl.String and says(name, "destination")]
    return [name for name in destinations if _are_servers(frame, name)]


def _are_servers(frame: pl.DataFrame, name: str) -> bool:
    """Whether destinations are few, and none is a source or a subscriber's. Private ones must not outnumber sources."""
    sources = [own for own, kind in frame.schema.items() if kind == pl.String and own != name and _is_of_clients(own)]
    if "ip" in _kept_in(name) or frame[name].n_unique() > MOST_SERVERS:
        return False
    ours, theirs = _addresses(frame[name]), {one for own in sources for one in _addresses(frame[own])}
    subscribers = ipaddress.ip_network("100.64.0.0/10")  # RFC 6598
    if not ours or ours & theirs or any(one in subscribers for one in ours):
        return False
    return not theirs or sum(not one.is_global for one in ours) <= len(theirs)


def _addresses(values: pl.Series) -> set[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    distinct = values.drop_nulls().unique(maintain_order=True).head(ROWS_STUDIED)
    found = (one for value in distinct for one in _FORMS.finditer(value) if one["ip"] and _is_identity(one))
    return {ipaddress.ip_address(one[0].replace("-", ".")) for one in found}


def element_addresses(frame: pl.DataFrame) -> list[str]:
    """The columns of IP addresses by which network elements are polled, under names that do not say so.

    The table has what only elements report and nothing of a client, and the same addresses recur at the same times.
    """
    times = [name for name, kind in frame.schema.items() if kind == pl.Datetime]
    if not (times and any(says(name, "polled") for name in frame.columns)):
        return []
    texts = frame.select(pl.col(pl.String))
    if any(_is_of_clients(name) for name in texts.columns):
        return []

    def is_polled(series: pl.Series) -> bool:
        found = [_FORMS.fullmatch(value) for value in series.drop_nulls().head(20)]
        if not (found and all(one and one["ip"] for one in found)):
            return False
        polls = frame.select(pl.col(times[0]).dt.truncate("1m"), series.name).unique()
        return polls[series.name].n_unique() * polls[times[0]].n_unique() <= 4 * len(polls) > 4 * series.n_unique()

    return [series.name for series in texts if "ip" not in _kept_in(series.name) and is_polled(series)]


def to_be_hidden(frame: pl.DataFrame, wholly: Collection[str], readable: Collection[str]) -> dict[str, pl.Series]:
    """By column, the different values that may hold an identity: all in the columns that are `wholly` identities."""
    found = {}
    for series in frame:
        if series.name in wholly:
            found[series.name] = _as_text(series).drop_nulls().unique()
        elif series.dtype == pl.String and series.name not in readable:
            values = series.unique()
            found[series.name] = values.filter(values.str.contains(_COULD_HOLD_ONE))
    return {name: values for name, values in found.items() if len(values)}


def pseudonyms_in(name: str, values: pl.Series, wholly: bool, pseudonyms: Pseudonyms) -> dict[str, str]:
    """What each of a column's values is shown as, where that is not the value itself."""
    kept = _kept_in(name)
    shown = ((one, pseudonyms.of(one) if wholly else pseudonyms.within(one, kept)) for one in values)
    return {value: pseudonym for value, pseudonym in shown if pseudonym != value}


def pseudonymous_names(names: Sequence[str], pseudonyms: Pseudonyms) -> dict[str, str]:
    """New names for the columns that are named after a subscriber or client, as those of a pivot table may be."""
    suspects = pl.Series(names, dtype=pl.String)
    suspects = suspects.filter(suspects.str.contains(_COULD_HOLD_ONE) & ~suspects.str.contains(_NUMBERED_COUNTER))
    shown = {name: pseudonyms.within(name, _kept_in(name)) for name in suspects}
    return {name: own for name, own in shown.items() if own != name}


def in_both_forms(condition: str, shown: Mapping[str, Mapping[str, str]]) -> tuple[str, str]:
    """A condition on the true values, and the same on those that are `shown`, whichever of them it was written for.

    >>> in_both_forms("imsi in (1, b, anon-77777777) and bytes >= 1", {"imsi": {"1": "a", "2": "b"}})
    ('imsi in (1, 2, -1) and bytes >= 1', 'imsi in (a, b, anon-77777777) and bytes >= 1')
    """
    hidden = {true: own for name in shown if name.lower() in condition.lower() for true, own in shown[name].items()}

    def with_values(others: Mapping[str, str]) -> str:
        return re.sub(_EQUAL_TO, lambda found: found[1] + others.get(found[2], found[2]), condition)

    true = with_values({own: true for true, own in hidden.items()})
    return re.sub(rf"(?<=[\s=>(,]){_PSEUDONYM.pattern}", "-1", true), with_values(hidden)  # -1 is nobody's number


def pseudonymised(frame: pl.DataFrame, shown: dict[str, dict[str, str]]) -> pl.DataFrame:
    return frame.with_columns(_as_text(frame[name]).replace(own) for name, own in shown.items() if own)


def _as_text(series: pl.Series) -> pl.Series:
    return (series.cast(pl.Int64, strict=False) if series.dtype.is_float() else series).cast(pl.String)


def _subject(name: str) -> str:
    """What a column holds the name or the address of: `ap` for `ap_mac`, but `note` for `cell_note`."""
    return next((word for word in reversed(words(name)) if word not in _LABELS and not word.isdigit()), "")


def _is_of_clients(name: str) -> bool:
    return says(name, "client") or says(name, "client_side")


def _kept_in(name: str) -> tuple[str, ...]:
    """The forms that are no identities in a column. Elements have all three; a server is known by its IP address."""
    subject = _subject(name)

    def is_of(keys: Sequence[str], qualifier: str = "") -> bool:
        others = glossary().qualifiers.get(qualifier, ())
        by_glossary = any(names_one(name, key) or key in look_up(subject) for key in keys)
        return by_glossary or any(matches(name, [one]) and subject.endswith(words(one)[-1]) for one in others)

    if says(subject, "client") or (_is_of_clients(name) and not is_of(["cell", "software"])):
        return ()
    if is_of(["cell", "site", "software"], "element"):
        return ("ip", "mac", "number")
    return ("ip",) if is_of(["server", "gateway"], "server") and not says(subject, "destination") else ()


def _is_identity(found: re.Match[str], kept: Collection[str] = ()) -> bool:
    if found.lastgroup in kept or not found["ip"]:
        return found.lastgroup not in kept
    try:
        address = ipaddress.ip_address(found[0].replace("-", "."))
    except ValueError:  # a time or a version
        return False
    return not (address.is_loopback or address.is_unspecified)


def _is_identity_column(series: pl.Series) -> bool:
    name, is_text = series.name, series.dtype == pl.String
    meanings = look_up(name)
    is_named = "identity" in meanings[:1] and _ends_in_identity(name)
    if not (is_named or says(_subject(name), "client") if is_text else _could_number_one(series, is_named)):
        return False
    values = series.drop_nulls()
    digits = _as_text(values).str.replace_all(r"[ +()/-]", "")
    are_long = 2 * digits.str.contains(rf"^\d{{{_SHORTEST_PHONE},}}$").sum() > len(values)
    of_client = says(_subject(name), "client")
    if is_named:
        # Small numbers under `unique_imsi` count subscribers, and those under `user_id` name them.
        return is_text or are_long or of_client or "serial" in meanings
    if are_long and of_client and not set(meanings) - {"cell", *_NO_MEASUREMENTS}:
        return True
    return are_long and not is_text and _are_identities(values, meanings)


def _could_number_one(series: pl.Series, is_named: bool) -> bool:
    """Whether it holds whole numbers and, unless it is named as an identity, some as long as a phone's."""
    if not series.dtype.is_numeric():
        return False
    sizes = np.abs(numbers(series))
    return bool((is_named or (sizes >= 10 ** (_SHORTEST_PHONE - 1)).any()) and not (sizes > np.floor(sizes)).any())


def _ends_in_identity(name: str) -> bool:
    """As `client_imsi` does, and `imsi_attach_failures` does not."""
    last = words(name)[-1]
    return names_one(name, "identity") and set(look_up(last)) <= {"identity", "serial", "server", "software"}


def _are_identities(values: pl.Series, meanings: Sequence[str]) -> bool:
    """Whole numbers of 10 to 16 digits that are no times, round figures or measurements.

    Identities recur, or have one length, or one country's code before several lengths. A count of bytes spreads.
    """
    is_counter = re.search(_NUMBERED_COUNTER, values.name)
    if is_counter or set(meanings) - _NO_MEASUREMENTS or "number" in _kept_in(values.name):
        return False
    digits = _as_text(values.filter(values > 0))
    long = digits.filter(digits.str.contains(r"^\d{10,16}$") & ~digits.str.contains(f"^(?:{_CLOCK})$|000$"))
    if len(long) <= len(digits) / 2:
        return False
    is_even = 1 in (digits.str.len_bytes().n_unique(), digits.str.head(2).n_unique())
    return long.n_unique() <= len(long) / 2 or is_even
