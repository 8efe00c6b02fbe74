"""`gradloom inspect --html`: one file that holds its data, its style and its scripts."""

import base64
import gzip
import hashlib
import html
import json
from importlib.resources import files
from pathlib import Path
from string import Template

from gradloom.runtime.system.files import write_atomically
from gradloom.tools.inspection.display import printable
from gradloom.tools.inspection.page.contents import Contents
from gradloom.tools.inspection.subject import Subject

_SCRIPTS = """dom numbers data folding layout camera graph details search passes listing timeline
memory kernels tensors main""".split()  # noqa: SIM905
"""They share one scope, and `main` starts the page."""


def write_page(subject: Subject, target: Path) -> None:
    library = f"/*\n{_asset('vendor/dagre.min.js.LEGAL.txt')}*/\n{_asset('vendor/dagre.min.js')}"
    scripts = [library, *(f'"use strict";\n{_asset(f"scripts/{x}.js")}' for x in _SCRIPTS)]
    page = Template(_asset("page.html")).substitute(
        title=html.escape(printable(subject.title)),
        style=_asset("style.css"),
        data="\n".join(_packed(*part) for part in Contents(subject).parts.items()),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
        hashes=" ".join(map(_permission, scripts)),
    )
    write_atomically(target, page.encode())


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _packed(name: str, part: object) -> str:
    """Base64 has no `<`, so no name in the data can end the element."""
    text = json.dumps(part, separators=(",", ":"), allow_nan=False)
    data = base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
    return f'<script type="text/plain" id="data-{name}">{data}</script>'


def _permission(script: str) -> str:
    """The page's policy lets these scripts run, and no other, and lets none use the network."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
