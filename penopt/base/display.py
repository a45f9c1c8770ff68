"""Show results in a notebook."""

from collections.abc import Sequence
from html import escape


class Displayed:
    """Gives a result a notebook display. By default that is its ``repr``, with alignment kept."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return html_text(repr(self))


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
