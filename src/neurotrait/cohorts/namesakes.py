"""Making sure that the free words in files' paths hide no second person and no second method.

`bids.check_repeats` does the same for `key-value` pairs.
"""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from neurotrait.cohorts.bids import ALL, Entities
from neurotrait.errors import InputError
from neurotrait.tables.ids import bare_id, stem_of, unpadded

_START, _END, _WORD = r"(?<![^\W_])", r"(?![^\W_])", r"[^\W_]+"
_REPEAT = re.compile(
    rf"""{_START}(?:
        (?:run|ses|session|visit|dir)-{_WORD}
        | (?:run|ses|sess|session|visit)[_ ]?[a-z]
        | (?:rest)?(?:run|ses|sess|session|visit|scan|rest|day)[-_ ]?\d*
        | rest\d+[a-z] | v\d+(?=_mr)  # HCP's short runs, and its visits
        | s\d+_\d{{4}}  # Temple's visits
        | copy  # which is found by its data, and left out
    )(?:[-_](?:lr|rl|ap|pa))?{_END}""",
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
    if wanted.get("file") == ALL:
        return
    by_person: dict[tuple[str | None, ...], tuple[str, list[str]]] = {}
    by_processing: dict[frozenset[str], str] = {}
    for name, person in people.items():
        words = _words(name, files[name], person)
        # Files that the user chose to combine, as with --task all, may be named differently.
        chosen = [files[name].get(key) for key in wanted if key in ("task", "proc", "runs")]
        first, first_words = by_person.setdefault((person, *chosen), (name, words))
        if words != first_words:
            raise InputError(
                f"{first} and {name} both have the id {person}, but their names differ in more "
                "than a run or a session. If they are two people, give each an id of their own. "
                f"Otherwise {_REMEDY}"
            )
        by_processing.setdefault(_processing(words), name)
    if len(by_processing) > 1:
        first, second = list(by_processing.values())[:2]
        raise InputError(
            f"By their names, {first} and {second} were processed differently. A study could "
            f"mistake that for a difference between the people, so {_REMEDY}"
        )


def _words(name: str, entities: Entities, person: str) -> list[str]:
    """Return the words of a path, less the id, the pairs, and whatever counts a person's runs."""
    path, id_ = PurePosixPath(name.casefold()), bare_id(person)
    id_words = re.findall(_WORD, id_)
    # SPM's `wasub-01` and `swasub-01` look like pairs, but are two stages of one scan.
    pairs = {
        unpadded(f"{key}-{value}".casefold())
        for key, value in entities.items()
        if bare_id(value) != id_
    }
    if "atlas" in entities:
        pairs.add(unpadded(f"seg-{entities['atlas']}".casefold()))
    words, past_id = [], False
    for part in [*path.parent.parts, stem_of(path.name)]:
        part = "_".join("run" if unpadded(piece) in pairs else piece for piece in part.split("_"))
        words += _SIGN_OR_FRACTION.findall(part)
        # A number that follows a word, as in fwhm_4, is that word's value. Any other counts runs.
        follows_word = False
        for word in re.findall(_WORD, _REPEAT.sub(" run ", unpadded(part))):
            is_id = bare_id(word) in id_words and not (past_id and follows_word and word.isdigit())
            counts = _LATER_REPEAT.fullmatch(word) or (word.isdigit() and not follows_word)
            if word in ("run", "sub") or is_id or (past_id and counts):
                past_id, follows_word = past_id or is_id, False
            else:
                words.append(word)
                follows_word = True
    return words


def _processing(words: list[str]) -> frozenset[str]:
    """Return the words that name a step of denoising, each with its setting if it has one."""
    return frozenset(
        f"{word} {following}" if _SETTING.fullmatch(following) else word
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if _PROCESSING.fullmatch(word)
    )
