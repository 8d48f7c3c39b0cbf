"""The field's usual names for the columns of a trial table."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches

from offline.tables.cells import MISSING, Cells, folded, header_key
from stepcue.errors import StepcueError

# Letter case and punctuation do not count, but a name of one letter must be just as it stands here. The names of
# eight letters are what SAS's transport files cut ours to.
USUAL_NAMES = {
    "participant": "id userid user user_index uid pid participant_id subject subject_id subjid usubjid person "
    "person_id patient patient_id record_id particip",
    "day": "day_in_study study_day days day_index day_number days_in_study days_since_download",
    "slot": "slot_number slot_index time_slot slot_of_day sugg_select_slot",
    "available": "avail availability is_available I availabl",
    "probability": "rand_prob prob p pi propensity prob_a prob_send send_prob treatment_prob trt_prob action_prob "
    "randomization_prob randomization_probability randomisation_probability probabil",
    "action": "treatment intervention A trt treated send sent",
    "outcome": "Y y proximal_outcome reward logstep_30min",
}
# These only put the rows in order of time, so the first that is there will do.
TIME_NAMES = {
    "date": "decision_date study_date timestamp datetime",
    "decision_point": "decision_index decision_number decision timestamp datetime decision_time time t",
}
AVAILABILITY_WORDS = {"y": 1, "n": 0, "available": 1, "unavailable": 0, "not available": 0}
# These tell a table's header row from a title, and its sheet from one of notes.
TELLING_NAMES = [name for names in USUAL_NAMES.values() for name in names.split() if len(name) > 1]


def adopt_names(cells: Cells, declared: Collection[str], given: Mapping[str, str], unneeded: Collection[str]) -> None:
    """Give the columns their names: those `given`, then their own, and then by a usual name where only one fits.

    `declared` are the study's own columns, which are taken for nothing else. A name that is given an empty header is
    one that the table does not have, and none is looked for that is `unneeded`.
    """
    cells.require(filter(None, given.values()))
    absent = [name for name, header in given.items() if not header]
    cells.frame = cells.frame.drop(columns=[header for name in absent if (header := cells.find(name))])
    headers = {name: name for name in (*USUAL_NAMES, *declared)} | {n: h for n, h in given.items() if h}
    spoken_for = {cells.find(header) for header in headers.values()}
    free = [header for header in cells.frame.columns if header not in spoken_for]
    taken: dict[str, str] = {}

    def lacks(name: str) -> bool:
        return name not in (*taken, *given, *unneeded) and cells.find(name) is None

    def candidates(usual: str) -> list[str]:
        return [h for name in usual.split() for h in free if _is_called(h, name) and h not in taken.values()]

    for name in filter(lacks, USUAL_NAMES):
        found = [header for header in candidates(USUAL_NAMES[name]) if name != "available" or _is_flag(cells, header)]
        if len(found) > 1 and not all(cells.frame[found[0]].equals(cells.frame[other]) for other in found[1:]):
            raise StepcueError(
                f"{cells.source} has no column {name}, and it could be {' or '.join(found)}; "
                f"say which with --column {name}=HEADER"
            )
        if found:
            taken[name] = found[0]
    needed = {"date": lacks("day"), "decision_point": lacks("day") or lacks("slot")}
    for name, usual in TIME_NAMES.items():
        if needed[name] and name not in given:
            unclaimed = (header for header in candidates(usual) if header not in headers.values())
            headers[name] = cells.find(name) or next(unclaimed, name)
    cells.adopt(headers | taken)
    if taken:
        pairs = ", ".join(f"{header} for {name}" for name, header in taken.items())
        cells.notes.append(f"Columns were taken by their usual names: {pairs}. To choose others, give --column.")


def check_unused_names(cells: Cells, given: Mapping[str, str], needed: Collection[str]) -> None:
    """A misspelt name would leave the table's own column of that name in use, in place of the one that was meant."""
    keys = set(map(header_key, needed))
    meanings = {header_key(word): name for name, usual in USUAL_NAMES.items() for word in (name, *usual.split())}
    for name, header in given.items():
        key = header_key(name)
        if not header or name in needed or (key in keys and key not in USUAL_NAMES):
            continue
        for close in get_close_matches(key, meanings, n=1, cutoff=0.8):
            raise StepcueError(f"no column is read as {name}; did you mean --column {meanings[close]}={header}?")
        cells.notes.append(f"The column {header} was named {name}, which this analysis does not use.")


def _is_flag(cells: Cells, header: str) -> bool:
    """A table need not say who was available, so a column of such a name may be something else, such as a share."""
    cells.require([header])
    flags = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", *AVAILABILITY_WORDS, *MISSING}
    texts = cells.categories(header)[1]
    return sum(folded(text) not in flags for text in texts) < len(texts) / 2  # a slip is named later, by its line


def _is_called(header: object, name: str) -> bool:
    return header == name if len(name) == 1 else header_key(header) == header_key(name)
