"""The manual's pages, and its generated lists of supported names."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
NAMES = DOCS / "reference" / "names.md"
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def sections_of(text, marks):
    """Each heading of one level, such as "##", with the text under it."""
    return dict(re.findall(rf"(?ms)^{marks} (.*?)\n(.*?)(?=^{marks} |\Z)", text))


def listed(title, names):
    shown = sorted({x for x in names if x[0] != "_"}, key=lambda x: (x.lower(), x))
    return f"\n### {title}\n\n{textwrap.fill(', '.join(f'`{x}`' for x in shown), 100)}\n"


def with_lists(frontend, lists):
    """The page of names, with these lists under one frontend's heading."""
    text = NAMES.read_text()
    sections = sections_of(text, "##") | {frontend: "".join(listed(*x) for x in lists.items())}
    parts = [text.partition("\n## ")[0], *(f"## {x}\n{body}" for x, body in sections.items())]
    return "\n\n".join(part.rstrip() for part in parts) + "\n"
