"""Assignment of table columns to roles such as `path`, `label` and `start_s`.

A role takes the column that `--columns` specifies, or else the first of its `HEADING_ALIASES` that
the table has. Every other column is reported as unused. It is an error instead if ignoring it could
mislabel audio: see `ColumnMapping.reject_unmapped_candidates`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from uatr_keras.annotations.prediction_markers import MARKER_HEADING
from uatr_keras.errors import UatrError
from uatr_keras.tabular.name_normalization import normalize_name
from uatr_keras.tabular.parser import ParsedTable, normalize_heading
from uatr_keras.utils.formatting import format_truncated_list

# Normalized headings by role, in order of preference.
HeadingAliases = Mapping[str, Sequence[str]]

SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", ""), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("min", "minutes"), 60.0),
}
MAX_LISTED_HEADINGS = 30


def _expand_time_aliases(*stems: str) -> tuple[str, ...]:
    """Return each of `stems` with and without "time" and a unit, such as "starttimems"."""
    return tuple(
        prefix + unit
        for stem in stems
        for prefix in (stem, f"{stem}time", f"time{stem}", f"t{stem}")
        for unit in SECONDS_PER_UNIT
    )


HEADING_ALIASES: HeadingAliases = {
    "path": (
        *("path", "filepath", "file", "filename", "notatedpath", "audiopath", "audiofile"),
        *("audiofilename", "wavfilename", "wavfile", "wavpath", "soundfile", "soundfiles"),
        *("fname", "infile"),
    ),
    "label": (
        *("label", "class", "commonname", "annotation", "annotations", "type", "species", "tags"),
        *("labels", "classname", "category", "shiptype", "vesseltype"),
    ),
    "recording": ("recording", "recordingid"),
    "vessel": (
        *("vessel", "vesselid", "vesselname", "mmsi", "ship", "shipname", "shipid", "imo"),
        "callsign",
    ),
    "start_s": (*_expand_time_aliases("start", "begin", "onset"), "tmin"),
    "end_s": (*_expand_time_aliases("end", "stop"), "tmax"),
    "duration_s": _expand_time_aliases("duration", "dur"),
    "split": ("split", "subset", "partition", "set", "datasplit", "traintest"),
    "channel": ("channel",),
    "labelled_by": ("labelledby",),  # A survey's manifest has this column.
    "marker": (normalize_heading(MARKER_HEADING),),
}
# These label headings take precedence over any other. Columns with other aliases must be equal.
_PRIMARY_LABEL_HEADINGS = ("label", "class", "commonname")
_SPLIT_NAME_BY_ALIAS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout"), "test"),
    "unused": "unused",
}
# Keywords that make an unmapped column a candidate for a role, matched against `tokenize_heading`.
# They never assign a role: a candidate raises an error that suggests `--columns`.
_CANDIDATE_PATTERN_BY_ROLE = {
    "start_s": r"start|begin|onset|offset|\bfrom\b|\bt ?0\b|^(t|time) (s|sec|seconds)$",
    "end_s": r"\bend|end$|stop|offset|finish|\bto\b|\bt ?1\b|duration",
    "split": r"split|fold\b|partition|\b(train|test)",
}
# A heading that names another quantity, such as "start_frequency", is not a candidate.
_OTHER_QUANTITY_PATTERN = r"date|freq|\bhz|\blat|\blon|utc|range|dist|speed|depth"


def parse_split_name(cell: str, source_location: str) -> str:
    """Convert `cell` to "train", "validation", "test" or "unused".

    Raises:
        UatrError: If `cell` is not an alias of a split. The message starts with `source_location`.
    """
    split_name = _SPLIT_NAME_BY_ALIAS.get(normalize_name(cell))
    if split_name is None:
        raise UatrError(f"{source_location}: {cell!r} is not train, validation or test.")
    return split_name


def has_role_column(headings: Sequence[str], role: str, overrides: Mapping[str, str]) -> bool:
    """Return whether `headings` include the heading of `role` in `overrides`, or else an alias."""
    aliases = [normalize_heading(overrides[role])] if role in overrides else HEADING_ALIASES[role]
    return any(normalize_heading(heading) in aliases for heading in headings)


def tokenize_heading(heading: str) -> list[str]:
    """Split `heading` into lower-case words and numbers: "startTime_1" gives start, time and 1."""
    spaced_heading = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return re.findall(r"[a-z]+|\d+", spaced_heading.lower())


class ColumnMapping:
    """The column of each role in one table.

    Args:
        table: The table to map.
        overrides: Heading by role, from `--columns`. The heading "none" leaves the role unmapped.
        aliases: Headings to search for each role that is not in `overrides`.

    Attributes:
        normalized_headings: The result of `normalize_heading` for each column.
        index_by_role: Column index of each mapped role.
        vessel_indices: Indices of all columns that identify the vessel, the preferred one first.

    Raises:
        UatrError: If a heading in `overrides` is absent, a mapped heading occurs twice, or
            several label columns differ.
    """

    def __init__(
        self,
        table: ParsedTable,
        overrides: Mapping[str, str],
        aliases: HeadingAliases = HEADING_ALIASES,
    ) -> None:
        self.table = table
        self.overrides = overrides
        self.normalized_headings = [normalize_heading(heading) for heading in table.headings]
        self.index_by_role: dict[str, int] = {}
        self.vessel_indices: list[int] = []
        self._map_overrides()
        self._map_aliases(aliases)

    def get_cell(self, cells: Sequence[str], role: str) -> str:
        """Return the cell of `role` in the row `cells`, or "" if the role is unmapped."""
        return cells[self.index_by_role[role]] if role in self.index_by_role else ""

    def get_headings(self, column_indices: Iterable[int]) -> tuple[str, ...]:
        """Return the original heading of each of `column_indices`."""
        return tuple(self.table.headings[index] for index in column_indices)

    def list_unmapped_columns(self) -> list[int]:
        """Return the indices of the columns that have a heading but no role."""
        mapped_indices = {*self.index_by_role.values(), *self.vessel_indices}
        return [
            index
            for index, heading in enumerate(self.normalized_headings)
            if heading and index not in mapped_indices
        ]

    def list_unused_columns(self) -> list[int]:
        """Return the indices of the unmapped columns that have at least one non-empty cell."""
        return [
            index for index in self.list_unmapped_columns() if any(self.table.get_column(index))
        ]

    def reject_unmapped_candidates(self, roles: Sequence[str]) -> None:
        """Check that no unused column appears to contain one of `roles` that is unresolved.

        Ignoring a time column would label entire files, and ignoring a split column would train on
        the user's test data.

        Args:
            roles: Any of "start_s", "end_s" and "split".

        Raises:
            UatrError: If there is such a column. The message suggests `--columns`.
        """
        resolved_roles = {*self.index_by_role, *self.overrides}
        is_start_disabled = self.overrides.get("start_s", "").lower() == "none"
        if "duration_s" in self.index_by_role or is_start_disabled:
            resolved_roles.add("end_s")
        unused_indices = self.list_unused_columns()
        for role in roles:
            if role in resolved_roles:
                continue
            if candidates := [index for index in unused_indices if self._is_candidate(index, role)]:
                raise self.make_ambiguity_error(role, candidates)

    def make_ambiguity_error(self, role: str, candidate_indices: Sequence[int]) -> UatrError:
        """Return an error that lists `candidate_indices` and suggests `--columns` for `role`."""
        message = f"{self.table.path}: cannot determine the column for {role}."
        if candidate_indices:
            message += f" The candidates are {self._format_headings(candidate_indices)}."
        message += f' Specify it with --columns "{role}=HEADING"'
        if role not in ("label", "path"):
            message += f", or with {role}=none if the table has no such column"
        return UatrError(f"{message}.")

    def _map_overrides(self) -> None:
        """Map each role in `self.overrides` to its specified heading."""
        for role, heading in self.overrides.items():
            if normalize_name(heading) == "none":
                continue
            if normalize_heading(heading) not in self.normalized_headings:
                unmapped_headings = self._format_headings(self.list_unmapped_columns()) or "none"
                raise UatrError(
                    f"{self.table.path} has no column {heading}, which --columns specifies for "
                    f"{role}. Its unmapped columns are: {unmapped_headings}."
                )
            self._map_role(role, [normalize_heading(heading)])

    def _map_aliases(self, aliases: HeadingAliases) -> None:
        """Map each role that has no override to the first of its `aliases` that is unmapped."""
        # "offset" is the end time only if an "onset" column exists. Otherwise it can be the start.
        if any(heading.startswith("onset") for heading in self.normalized_headings):
            aliases = {**aliases, "end_s": (*aliases["end_s"], *_expand_time_aliases("offset"))}
        for role, role_aliases in aliases.items():
            if role in self.overrides:
                continue
            unmapped_headings = {
                self.normalized_headings[index] for index in self.list_unmapped_columns()
            }
            headings = [alias for alias in role_aliases if alias in unmapped_headings]
            if role == "label":
                headings = self._filter_label_headings(headings)
            if headings:
                self._map_role(role, headings)

    def _map_role(self, role: str, headings: Sequence[str]) -> None:
        """Map `role` to the first of the normalized `headings`. The vessel role maps to all."""
        column_count = self.normalized_headings.count(headings[0])
        if column_count > 1:
            raise UatrError(
                f"{self.table.path} has {column_count} columns for {role} with the heading "
                f"{headings[0]}. Rename or delete all but one."
            )
        column_indices = [self.normalized_headings.index(heading) for heading in headings]
        self.index_by_role[role] = column_indices[0]
        if role == "vessel":
            self.vessel_indices = column_indices

    def _filter_label_headings(self, headings: list[str]) -> list[str]:
        """Return the `headings` of non-empty columns, or all `headings` if there are none."""
        columns = {
            heading: tuple(self.table.get_column(self.normalized_headings.index(heading)))
            for heading in headings
        }
        non_empty_headings = [heading for heading in headings if any(columns[heading])]
        has_conflict = len({columns[heading] for heading in non_empty_headings}) > 1
        if has_conflict and non_empty_headings[0] not in _PRIMARY_LABEL_HEADINGS:
            candidate_indices = list(map(self.normalized_headings.index, non_empty_headings))
            raise self.make_ambiguity_error("label", candidate_indices)
        return non_empty_headings or headings

    def _is_candidate(self, column_index: int, role: str) -> bool:
        """Return whether the heading or the values at `column_index` suggest `role`."""
        heading = " ".join(tokenize_heading(self.table.headings[column_index]))
        has_keyword = re.search(_CANDIDATE_PATTERN_BY_ROLE[role], heading)
        if has_keyword and not re.search(_OTHER_QUANTITY_PATTERN, heading):
            return True
        values = map(normalize_name, self.table.get_column(column_index))
        return role == "split" and {"train", "test"}.issubset(values)

    def _format_headings(self, column_indices: Sequence[int]) -> str:
        """Format the headings of `column_indices` for a message."""
        return format_truncated_list(list(self.get_headings(column_indices)), MAX_LISTED_HEADINGS)
