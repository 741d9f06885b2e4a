"""The timelines that release 1.0 wrote, which have no header: their groups of tracks say what is known.

kineto profile          the root, with ", rank 3" if that is the only source
  rank 0                only where there are several sources
    GPU 0               a process
      stream 7          a thread's lanes, which have one merge key
"""

import re

import numpy as np

from spanfold.model.arrays import Ints
from spanfold.model.header import Source
from spanfold.readers.perfetto.tracks import Place, Tracks

_RANK = re.compile(r"(?:.*, )?rank (\d{1,9})")


def layout(tracks: Tracks) -> tuple[list[Place], Ints, list[Source]]:
    """Each track's place and the first lane of its thread, and the sources with their ranks and names."""
    lanes = [tracks.described(key) for key in tracks.keys]
    processes = [tracks.described(lane.get("parent", 0)) for lane in lanes]
    groups = sorted({process.get("parent", 0) for process in processes})
    places, owners, firsts = [], [], dict[object, int]()
    for number, (lane, process) in enumerate(zip(lanes, processes, strict=True)):
        thread = None if lane.get("is_counter") else lane.get("name")
        places.append(Place(process.get("name", ""), thread, source=groups.index(process.get("parent", 0))))
        owners.append(firsts.setdefault(lane.get("merge_key", (number,)), number))
    return places, np.array(owners), [_source(tracks, group) for group in groups]


def _source(tracks: Tracks, group: int) -> Source:
    described = tracks.described(group)
    title = described.get("name", "")
    if ranked := _RANK.fullmatch(title):
        return Source(rank=int(ranked[1]))
    return Source(name=title if "parent" in described else "")
