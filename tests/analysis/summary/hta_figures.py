"""Prints HolisticTraceAnalysis's device figures for each trace named. It runs in HTA's own environment."""

import json
import logging
import sys
from pathlib import Path

from hta.analyzers.breakdown_analysis import BreakdownAnalysis
from hta.analyzers.communication_analysis import CommunicationAnalysis
from hta.common.trace import Trace
from hta.utils.utils import is_comm_kernel, merge_kernel_intervals


def figures(path):
    trace = Trace({0: path.name}, str(path.parent))
    # Not `load_traces`, which also drops the last profiler step.
    trace.parse_traces(use_multiprocessing=False)
    symbols = trace.symbol_table.get_sym_table()
    events = trace.traces[0]
    # HTA counts a wait that is drawn on a stream as busy time, and an annotation that has a stream.
    events = events[~events["cat"].map(symbols.__getitem__).isin(["cuda_sync", "gpu_user_annotation"])]
    # As `load_traces` does: its sums of epoch times would lose microseconds.
    events = trace.traces[0] = events.assign(ts=events["ts"] - events["ts"].min())
    times = BreakdownAnalysis.get_temporal_breakdown(trace, visualize=False).iloc[0]
    work = events[events["stream"] != -1]
    collectives = work[[is_comm_kernel(symbols[name]) for name in work["name"]]]
    communication = exposed = 0.0
    if len(collectives):
        merged = merge_kernel_intervals(collectives.copy())
        communication = float((merged["end"] - merged["ts"]).sum())
        overlap = CommunicationAnalysis.get_comm_comp_overlap(trace, visualize=False).iloc[0]
        exposed = communication * (1 - overlap["comp_comm_overlap_pctg"] / 100)
    return {
        "events": len(work),
        "window": float(times["kernel_time(us)"]),
        "busy": float(times["kernel_time(us)"] - times["idle_time(us)"]),
        "idle": float(times["idle_time(us)"]),
        "compute": float(times["compute_time(us)"]),
        "communication": communication,
        "exposed_communication": exposed,
    }


if __name__ == "__main__":
    logging.disable()
    print(json.dumps([figures(Path(name)) for name in sys.argv[1:]]))
