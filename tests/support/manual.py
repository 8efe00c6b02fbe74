"""The lists of supported names that end some pages of the manual."""

import textwrap
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
MARK = "generates this list from the code.\n"


def section(title, names):
    shown = sorted({x for x in names if x[0] != "_"}, key=lambda x: (x.lower(), x))
    return f"\n### {title}\n\n{textwrap.fill(', '.join(f'`{x}`' for x in shown), 100)}\n"


def with_lists(page, lists):
    prose = page.read_text().partition(MARK)[0]
    return prose + MARK + "".join(section(*entry) for entry in lists.items())
