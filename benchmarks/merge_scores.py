"""Score a merged text against the one that a person committed."""

import re
from collections import Counter

OUTCOMES = ("exact", "whitespace", "reordered", "different", "conflict")
HARMS = ("lost", "revived", "surplus", "doubled")
# Chinese and Japanese have no spaces, so each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
# A stamp that the other side's supersedes is no loss.
_STAMP = re.compile(r"(?im)^(?:last|date)?[ _-]?(?:updated|modified|created)\w*:.*$|✅ [\d-]+")


def outcome(text: str, wanted: str) -> str:
    """Equal, equal but for blank lines and trailing space, the same lines reordered, or not."""
    if text == wanted:
        return "exact"
    if _lines(text) == _lines(wanted):
        return "whitespace"
    return "reordered" if sorted(_lines(text)) == sorted(_lines(wanted)) else "different"


def harms(base: str, ours: str, theirs: str, text: str, resolved: str) -> list[str]:
    """Signs of damage in a clean result, from counts alone."""
    texts = [_STAMP.sub("", one) for one in (base, ours, theirs, text)]
    found = []
    b, o, t, m = (Counter(_WORD.findall(one)) for one in texts)
    # A side brought in a word that the base lacks, and some copy of it is gone.
    if any(m[word] < count for word, count in (o | t).items() if word not in b):
        found.append("lost")
    # A word from nowhere, or three more words than both sides' additions explain.
    extra = sum(max(0, m[w] - max(o[w], b[w]) - max(0, t[w] - b[w])) for w in m)
    if extra >= 3 or m.keys() - (b | o | t).keys():
        found.append("surplus")
    # A side removed every copy of a line, the other added none, and yet it is there.
    b, o, t, m = (Counter(s.strip() for s in _lines(one) if re.search(r"\w", s)) for one in texts)
    if any(m[s] and not min(o[s], t[s]) and max(o[s], t[s]) <= b[s] for s in b):
        found.append("revived")
    # Both sides added one line, and it is there more often than they or the person had it.
    most = o | t | Counter(line.strip() for line in _lines(resolved))
    if any(m[s] > most[s] for s in o & t if s not in b and len(_WORD.findall(s)) >= 4):
        found.append("doubled")
    return found


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if line.strip()]
