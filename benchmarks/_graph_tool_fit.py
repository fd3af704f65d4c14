"""A script for the Python that has graph-tool, which need not have this project.

It reads the steps and the settings as JSON, and prints each id's block and the processor seconds.
"""

import json
import sys
import time
import warnings

import numpy as np

with warnings.catch_warnings(action="ignore"):  # that it cannot draw
    import graph_tool.all as gt

steps, n_ids, n_states, seed = json.load(sys.stdin)
gt.seed_rng(seed)
np.random.seed(seed)  # noqa: NPY002
gt.openmp_set_num_threads(1)
start = time.process_time()
graph = gt.Graph(n_ids)
action, count = graph.new_ep("int"), graph.new_ep("int")
graph.add_edge_list(
    np.column_stack(np.unique(steps, axis=0, return_counts=True)), eprops=[action, count]
)
model = {"ec": action, "eweight": count, "layers": True, "deg_corr": True}
told = {"B_min": n_states, "B_max": n_states} if n_states else {}
state = gt.minimize_blockmodel_dl(graph, gt.LayeredBlockState, model, told)
json.dump([state.get_blocks().a.tolist(), time.process_time() - start], sys.stdout)
