"""QIDO-RS and WADO-RS (PS3.18 10.6, 10.4)."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import date, timedelta
from urllib.parse import quote

import httpx
from pydicom.tag import Tag

from node.errors import NeverWorksError, TryAgainError
from node.net.query_retrieve import (
    MAX_MATCHES,
    RETRIEVAL_PATIENCE,
    UNIQUE_KEYS,
    Archive,
    CappedError,
    LeftOut,
    Wanted,
    unique_keys,
)
from node.net.transfer import ProtocolError, Sink, StoreRequest
from node.net.web.client import (
    DICOM_JSON,
    check_response,
    dicomweb,
    json_values,
    not_dicomweb,
    read_json,
)
from node.net.web.multipart import DICOM_PARTS, PartReader, boundary_of
from pipelines.dicom.attributes import Attributes
from pipelines.errors import InputError

PAGE_MATCHES = 200
_SMALLEST_CAP = 2
"""A server may cut an answer short without a word, so one of this many matches is checked."""
_COUNT_KEYS = {"SERIES": "NumberOfStudyRelatedSeries", "IMAGE": "NumberOfSeriesRelatedInstances"}
_PARENTS = {"SERIES": "STUDY", "IMAGE": "SERIES"}
_EVER = (date(1800, 1, 1), date(2999, 12, 31))
_RESOURCES = {"STUDY": "studies", "SERIES": "series", "IMAGE": "instances"}
_NAME_GROUPS = ("Alphabetic", "Ideographic", "Phonetic")


class WebArchive(Archive):
    """A PACS that is searched by QIDO-RS and fetched from by WADO-RS."""

    def echo(self) -> None:
        with dicomweb(self.peer) as client:
            self._page(client, "studies?StudyInstanceUID=2.25.0&limit=1")

    def get(self, wanted: Wanted, open_sink: Callable[[StoreRequest], Sink]) -> LeftOut:
        series = _path(unique_keys(wanted.study_uid, wanted.series_uid))
        paths = [
            _path(unique_keys(wanted.study_uid, wanted.series_uid, uid)) for uid in wanted.sop_uids
        ]
        with dicomweb(self.peer) as client:
            client.timeout = httpx.Timeout(
                self.peer.timeout_s, read=self.peer.timeout_s * RETRIEVAL_PATIENCE
            )
            for path in paths or [series]:
                accept = {"Accept": f"{DICOM_PARTS}; transfer-syntax=*"}
                with client.stream("GET", path.rstrip("/"), headers=accept) as response:
                    check_response(response, self.peer.address)
                    self._read_parts(response, open_sink)
        return LeftOut()

    def _read_parts(
        self, response: httpx.Response, open_sink: Callable[[StoreRequest], Sink]
    ) -> None:
        address = self.peer.address
        if not (boundary := boundary_of(response.headers.get("Content-Type", ""))):
            raise NeverWorksError(f"{address} did not answer with multipart/related.")
        try:
            with closing(PartReader(boundary, open_sink)) as parts:
                for chunk in response.iter_raw():
                    parts.write(chunk)
                parts.finish()
        except (InputError, ProtocolError) as error:
            raise TryAgainError(f"What {address} sent cannot be read: {error}.") from None
        if response.status_code == httpx.codes.PARTIAL_CONTENT:
            raise TryAgainError(f"{address} sent only some of the objects.")
        if any(request is None for request, _ in parts.outcomes):
            raise NeverWorksError(f"{address} sent something that is not a DICOM file.")

    def _query(
        self, level: str, matching: Mapping[str, str], keys: Sequence[str]
    ) -> Iterator[Attributes]:
        tags = {keyword: _tag(keyword) for keyword in keys}
        fields = "&".join(f"includefield={tag}" for tag in tags.values())
        with dicomweb(self.peer) as client:
            if level == "STUDY":
                searches = (f"studies?{query}&{fields}" for query in _spellings(matching))
                matches = [one for search in searches for one in self._studies(client, search)]
            else:
                matches = self._children(client, level, matching, fields)
        return (_attributes(match, tags) for match in matches)

    def _studies(self, client: httpx.Client, search: str) -> list[object]:
        """Asks again by date, until each answer is shorter than one that may have been capped."""
        found = self._matches(client, search)
        cap = len(found)
        spans = [(_EVER, found)] if cap >= _SMALLEST_CAP else []
        by_uid = {_study_key(match): match for match in found}
        while spans and len(by_uid) <= MAX_MATCHES:
            (first, last), matches = spans.pop()
            days = sorted(day for day in map(_study_date, matches) if day and first <= day <= last)
            if not days or first == last:
                continue
            middle, day = days[len(days) // 2], timedelta(days=1)
            for span in ((first, middle - day), (middle, middle), (middle + day, last)):
                if span[0] <= span[1]:
                    dated = f"{search}&StudyDate={span[0]:%Y%m%d}-{span[1]:%Y%m%d}"
                    part = self._matches(client, dated)
                    by_uid |= {_study_key(match): match for match in part}
                    if len(part) >= cap:
                        spans.append((span, part))
        return list(by_uid.values())

    def _children(
        self, client: httpx.Client, level: str, uids: Mapping[str, str], fields: str
    ) -> list[object]:
        """A study's series or a series' instances: as many as the server itself counts."""
        matches = self._matches(client, f"{_path(uids)}{_RESOURCES[level]}?{fields}")
        if len(matches) < _SMALLEST_CAP:
            return matches
        *above, (key, uid) = uids.items()
        search = f"{_path(dict(above))}{_RESOURCES[_PARENTS[level]]}?{key}={uid}"
        parents, _ = self._page(client, f"{search}&includefield={_tag(_COUNT_KEYS[level])}")
        counts = (_value(one, _COUNT_KEYS[level]) for one in parents if _value(one, key) == uid)
        count = next((int(text) for text in counts if text.isdecimal()), 0)
        if count <= len(matches):
            return matches
        # A limit on searching does not bind WADO-RS.
        objects, _ = self._page(client, f"{_path(uids)}metadata")
        listed = {_value(one, UNIQUE_KEYS[level]): one for one in objects}
        if level == "SERIES":
            sizes = Counter(_value(one, UNIQUE_KEYS[level]) for one in objects)
            for series_uid, one in listed.items():
                if isinstance(one, dict):
                    one[_tag(_COUNT_KEYS["IMAGE"])] = {"Value": [sizes[series_uid]]}
        return list(listed.values())

    def _matches(self, client: httpx.Client, search: str) -> list[object]:
        """A short page need not be the last, since a server's own limit may be under ours."""
        matches: list[object] = []
        previous, more = None, False
        while len(matches) <= MAX_MATCHES:
            page, capped = self._page(
                client, f"{search}&limit={PAGE_MATCHES}&offset={len(matches)}"
            )
            if page == previous:  # it ignores the offset
                if more:
                    raise CappedError(f"{self.peer.address} does not page its matches.")
                break
            matches += page
            previous, more = page, capped or len(page) == PAGE_MATCHES
            if not page or (len(page) < _SMALLEST_CAP and not more):
                break
        return matches

    def _page(self, client: httpx.Client, search: str) -> tuple[list[object], bool]:
        """The matches, and whether the server says that there are more."""
        with client.stream("GET", search, headers={"Accept": DICOM_JSON}) as response:
            check_response(response, self.peer.address)
            matches = read_json(response, self.peer.address)
        if matches is not None and not isinstance(matches, list):
            raise not_dicomweb(self.peer.address)
        return matches or [], "additional results" in response.headers.get("Warning", "")


def _spellings(matching: Mapping[str, str]) -> list[str]:
    """Some servers, Orthanc 1.10 among them, do not undo percent-encoding: they get wildcards."""
    exact = "&".join(f"{keyword}={quote(text, safe='?')}" for keyword, text in matching.items())
    loose = re.sub(r"%[0-7].", "?", re.sub(r"(%[89A-F].)+", "*", exact))
    matches_all = re.search(r"=[*?]*\*[*?]*(&|$)", loose)
    return [exact] if loose == exact or matches_all else [exact, loose]


def _path(uids: Mapping[str, str]) -> str:
    levels = zip(_RESOURCES.values(), uids.values(), strict=False)
    return "".join(f"{resource}/{uid}/" for resource, uid in levels)


def _tag(keyword: str) -> str:
    return f"{Tag(keyword):08X}"


def _value(match: object, keyword: str) -> str:
    return "".join(map(_text, json_values(match, _tag(keyword))[:1]))


def _study_key(match: object) -> tuple[str, str]:
    """Some archives keep one Study UID under several patients."""
    return _value(match, "StudyInstanceUID"), _value(match, "PatientID")


def _study_date(match: object) -> date | None:
    try:
        return date.fromisoformat(_value(match, "StudyDate"))
    except ValueError:
        return None


def _attributes(match: object, tags: Mapping[str, str]) -> Attributes:
    raw = {
        keyword: "\\".join(map(_text, json_values(match, tag))).encode(errors="replace")
        for keyword, tag in tags.items()
    }
    return Attributes(raw | {"SpecificCharacterSet": b"ISO_IR 192"})


def _text(value: object) -> str:
    if isinstance(value, dict):
        return "=".join(str(value.get(group, "")) for group in _NAME_GROUPS).rstrip("=")
    return "" if value is None else str(value)
