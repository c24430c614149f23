"""Suggest the files that an agent may have meant by a name, by asking the notes server.

The server's answers leave out closed folders, so no suggestion can name one.
"""

import re

from notetree.markdown.links import file_key
from notetree.markdown.parse import is_note_path
from notetree_bridge.agents.hub_client import HubClient, Session
from notetree_bridge.auth.rights import Feature
from notetree_plugin.disk.vault import is_linked_file

_MOST, _MOST_SEARCHED = 10, 100


async def candidates_for(client: HubClient, session: Session, given: str) -> list[str]:
    """Return the paths of up to ten notes that an agent may have meant by the name `given`.

    Those are the notes with that name, alias or title, or else the notes that mention it. `given`
    may be `Roof`, `[[Roof#Tiles|label]]` or `wrong folder/roof.md`. The list is empty if the server
    offers no search.
    """
    target = given if is_note_path(given) else _link_target(given)
    if not (name := file_key(target)) or Feature.SEARCH not in session.features:
        return []
    paths = list[str]()
    if session.is_notetree:
        paths += await _files_named(client, session, name)
        # An alias may hold a slash.
        label = name if is_note_path(target) else target
        for key in ("aliases", "title"):
            answer = await client.get(session, "notes", field=f"{key}:{label}", fields="path")
            paths += [hit["path"] for hit in answer["notes"]]
    if not (paths := [*filter(is_note_path, paths)]):
        query: dict[str, object] = {"query": name, "mode": "keyword", "match": "all_terms"}
        query |= {"fields": "path", "limit": _MOST_SEARCHED}
        answer = await client.post(session, "search", query)
        # A note that has only some of a name's words is no candidate.
        hits = () if answer.get("match") == "any_term" else answer.get("results") or ()
        paths = [str(hit.get("path")) for hit in hits if isinstance(hit, dict)]
        # A Knowtation Hub does not rank.
        paths = [path for path in paths if file_key(path) == name] or paths
    # Put an exact match first, so that the limit does not drop it.
    return sorted(dict.fromkeys(paths), key=lambda path: path != given)[:_MOST]


async def attachments_named(client: HubClient, session: Session, given: str) -> list[str]:
    """Return the paths of up to ten attachments named `given`, as `roof.png` or `![[roof.png]]`."""
    name = file_key(_link_target(given))
    paths = await _files_named(client, session, name) if is_linked_file(name) else []
    return [*dict.fromkeys(filter(is_linked_file, paths))][:_MOST]


def _link_target(link: str) -> str:
    """Return the file's name in a wikilink: `Roof` for `![[Roof#Tiles|label]]`."""
    return re.split(r"[#|]", link.strip("![] "))[0]


async def _files_named(client: HubClient, session: Session, name: str) -> list[str]:
    """Ask the server for the paths of all files that the wikilink `[[name]]` could resolve to.

    Return [] if `name` has a character that a link cannot spell, such as `#` or `|`.
    """
    # A link cannot spell these signs, though a file's name can have them.
    if re.search(r"[][#|^]", name):
        return []
    answer = await client.get(session, "resolve-link", link=f"[[{name}]]")
    return [*filter(None, [answer["path"], *answer.get("namesakes", ())])]
