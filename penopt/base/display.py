"""Show results on any stream, and in a notebook."""

import sys
from collections.abc import Sequence
from html import escape

# The symbols of penopt's texts that cp1252, the encoding of files on Windows, lacks.
_SPELLED = str.maketrans({
    "α": "alpha", "β": "beta", "δ": "delta", "η": "eta", "λ": "lam", "Δ": "D", "Σ": "sum",
    "Ω": "Omega", "≤": "<=", "≥": ">=", "−": "-", "∘": "*", "√": "sqrt", "‖": "||", "→": "->",
    "∞": "inf", "∅": "{}", "ᵀ": "'", "ᵢ": "_i", "ⱼ": "_j", "₀": "_0", "₁": "_1", "₂": "_2",
})  # fmt: skip


class Displayed:
    """Shows a result by its ``repr``: spelled out by ``print``, and aligned in a notebook."""

    __slots__ = ()

    def __str__(self) -> str:
        return printable(repr(self))

    def _repr_html_(self) -> str:
        return html_text(repr(self))


def printable(text: str) -> str:
    """Spell out mathematical symbols, and escape what standard output still cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    spelled = text.replace("ᵢη", "ᵢ·η").translate(_SPELLED)
    return spelled.encode(encoding, "backslashreplace").decode(encoding)


def html_text(text: str) -> str:
    # The classes keep MathJax from reading a name such as "$ per $" as a formula.
    return (
        '<pre class="tex2jax_ignore mathjax_ignore" style="white-space: pre; overflow-x: auto">'
        f"{escape(text)}</pre>"
    )


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Align the first ``left`` columns to the left and the others to the right."""

    def line(tag: str, cells: Sequence[str]) -> str:
        written = (
            f'<{tag} style="text-align: {"left" if k < left else "right"}">{escape(cell)}</{tag}>'
            for k, cell in enumerate(cells)
        )
        return f"<tr>{''.join(written)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
    )
