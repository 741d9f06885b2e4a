"""Time by `nn.Module`, as vLLM's layerwise profile shows it.

`owners` loads the rows that matter and decides which module call each belongs to, `spans` and `totals` turn
them into nodes, and `trees` merges and orders the nodes.
"""

from spanfold.analysis.layerwise.trees import model_tree, module_summary

__all__ = ["model_tree", "module_summary"]
