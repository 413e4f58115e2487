"""Making sure that the free words in files' paths hide no second person and no second method.

`bids.check_repeats` does the same for `key-value` pairs.
"""

import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import PurePosixPath

from neurotrait.cohorts.bids import ALL, FILE, Entities
from neurotrait.errors import InputError
from neurotrait.tables.ids import bare_id, stem_of, unpadded

_WORD = r"[^\W_]+"
_WORD_START = r"(?<![^\W_])"
_WORD_END = r"(?![^\W_])"
# These words count a person's runs or sessions, wherever they stand.
_REPEAT = re.compile(
    rf"""{_WORD_START}(?:
        (?:run|ses|session|visit|dir)-{_WORD}
        | (?:run|ses|sess|session|visit)[_ ]?[a-z]
        | (?:rest)?(?:run|ses|sess|session|visit|scan|rest|day)[-_ ]?\d*
        | rest\d+[a-z] | v\d+(?=_mr)  # HCP's short runs, and its visits
        | s\d+_\d{{4}}  # Temple's visits
        | copy  # which is found by its data, and left out
    )(?:[-_](?:lr|rl|ap|pa))?{_WORD_END}""",
    re.VERBOSE,
)
# After a person's id, these count recordings too. Before it, part 2 may be other people.
_LATER_REPEAT = re.compile(
    r"(?:r|bold|func|fmri|eeg|rec|recording|part|wave|tp|timepoint)\d*|lr|rl|ap|pa|\d{8}"
)
_PROCESSING = re.compile(
    r"(?:no|non|un|with|without)?(?:gsr|global|filt|filtered|bandpass|scrub|scrubbed|scrubbing"
    r"|aroma|[at]?compcor|denoised?|smooth|smoothed|fwhm|strategy)\d*"
)
_SIGN_OR_FRACTION = re.compile(r"[+-]$|(?<![\d.])0\.\d+")
_SETTING = re.compile(r"\d+(?:mm)?|on|off|yes|no|true|false")
_REMEDY = "choose with --select 'file=PATTERN', or keep them all with --select file=all."


def check_namesakes(
    files: Mapping[str, Entities], people: Mapping[str, str], wanted: Entities
) -> None:
    """Refuse to combine `patients/01.csv` with `controls/01.csv`, or `01_gsr` with `02_nogsr`.

    `people` maps each file to its id.
    """
    if wanted.get(FILE) == ALL:
        return
    # Files that the user chose to combine, as with --task all, may be named differently.
    combined_keys = [key for key in wanted if key in ("task", "proc", "runs")]
    first_of_person: dict[tuple[str | None, ...], tuple[str, list[str]]] = {}
    first_of_processing: dict[frozenset[str], str] = {}
    for name, person in people.items():
        words = _free_words(name, files[name], person)
        choices = [files[name].get(key) for key in combined_keys]
        first, first_words = first_of_person.setdefault((person, *choices), (name, words))
        if words != first_words:
            raise InputError(
                f"{first} and {name} both have the id {person}, but their names differ in more "
                "than a run or a session. If they are two people, give each an id of their own. "
                f"Otherwise {_REMEDY}"
            )
        first_of_processing.setdefault(_processing(words), name)
    if len(first_of_processing) > 1:
        first, second = list(first_of_processing.values())[:2]
        raise InputError(
            f"By their names, {first} and {second} were processed differently. A study could "
            f"mistake that for a difference between the people, so {_REMEDY}"
        )


def _free_words(name: str, entities: Entities, person: str) -> list[str]:
    """Return the words of a path, less the id, the pairs, and whatever counts a person's runs."""
    path = PurePosixPath(name.casefold())
    id_words = re.findall(_WORD, bare_id(person))
    pairs = _written_pairs(entities, person)
    words = []
    past_id = False
    for part in [*path.parent.parts, stem_of(path.name)]:
        # Each pair, and then each repeat, becomes the word `run`, which is dropped below.
        part = "_".join("run" if unpadded(piece) in pairs else piece for piece in part.split("_"))
        words += _SIGN_OR_FRACTION.findall(part)
        follows_free_word = False
        for word in re.findall(_WORD, _REPEAT.sub(" run ", unpadded(part))):
            # A number after a word, as in fwhm_4, is that word's value. Any other counts runs.
            is_value = word.isdigit() and follows_free_word
            is_counter = _LATER_REPEAT.fullmatch(word) or (word.isdigit() and not is_value)
            is_id = bare_id(word) in id_words and not (past_id and is_value)
            is_free = not (word in ("run", "sub") or is_id or (past_id and is_counter))
            if is_free:
                words.append(word)
            if is_id:
                past_id = True
            follows_free_word = is_free
    return words


def _written_pairs(entities: Entities, person: str) -> set[str]:
    """Return each `key-value` as a path may spell it, in lower case and without leading zeros."""
    # SPM's `wasub-01` and `swasub-01` look like pairs, but are two stages of one scan.
    id_ = bare_id(person)
    pairs = [f"{key}-{value}" for key, value in entities.items() if bare_id(value) != id_]
    if "atlas" in entities:
        pairs.append(f"seg-{entities['atlas']}")
    return {unpadded(pair.casefold()) for pair in pairs}


def _processing(words: list[str]) -> frozenset[str]:
    """Return the words that name a step of denoising, each with its setting if it has one."""
    steps = set()
    for word, following in pairwise([*words, ""]):
        if _PROCESSING.fullmatch(word):
            steps.add(f"{word} {following}" if _SETTING.fullmatch(following) else word)
    return frozenset(steps)
