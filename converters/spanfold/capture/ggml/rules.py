"""The table that gives a tensor its category, by name."""

import fnmatch
from collections.abc import Mapping, Sequence

from spanfold.errors import SpanfoldError

# Shell pattern to category. The first match wins, and None stops the search with no category.
Rules = Mapping[str, str | None]

_CACHE_KINDS = ("fused_target", "k_proj", "k_norm", "k_rope", "v_proj", "k_store", "v_store")
_MAIN_KINDS = ("k_concat", "v_concat", "k_pad", "v_pad", "k_perm_cont", "v_perm_cont")


def _label(name: str, category: str) -> Rules:
    return {name: category, f"{name}-*": category}


DFLASH: Rules = {
    **{f"dflash_kv_{kind}*": kind for kind in _CACHE_KINDS},
    "Qcur*": "qcur",
    "Kcur_noise*": "k_draft",
    "Vcur_noise*": "v_draft",
    "Kcur_ctx_cache*": "k_ctx_view",
    "Vcur_ctx_cache*": "v_ctx_view",
    **{f"dflash_main_{kind}*": kind for kind in _MAIN_KINDS},
    "flash_attn_reshaped*": None,
    **_label("flash_attn", "flash_attn"),
    "kqv_out*": "attn_out",
    "ffn_out*": "ffn",
    **_label("result_output_rows", "result_rows"),
    **_label("result_norm", "result_norm"),
    **_label("output", "result"),
    **_label("result_output", "result"),
}


def checked(rules: Rules) -> Rules:
    """A copy of the user's rules, refused now and not after the run if they are no table of text."""
    if not isinstance(rules, Mapping) or not all(
        isinstance(pattern, str) and isinstance(category, str | None) for pattern, category in rules.items()
    ):
        raise SpanfoldError("rules must map name patterns to categories, as in {'ffn_*': 'mlp'}")
    return dict(rules)


def parse_rules(texts: Sequence[str]) -> Rules:
    """Rules typed as PATTERN=CATEGORY."""
    rules: dict[str, str | None] = {}
    for text in texts:
        pattern, _, category = text.rpartition("=")
        if not pattern.strip():
            raise SpanfoldError(f"--rule {text!r} is not PATTERN=CATEGORY; write it like 'ffn_*=mlp'")
        rules.setdefault(pattern.strip(), category.strip() or None)
    return rules


def category_of(name: str, rules: Rules) -> str | None:
    """The category from the user's rules, or else from DFlash's."""
    for table in (rules, DFLASH):
        for pattern, category in table.items():
            if fnmatch.fnmatchcase(name, pattern):
                return category
    return None
