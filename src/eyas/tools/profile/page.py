"""A profile as one HTML page. It has no script and loads nothing.

The page is built as a tree of elements, so whatever a model calls its nodes stays text.
"""

from typing import Final
from xml.etree.ElementTree import Element, tostring

from eyas.tools.profile import charts
from eyas.tools.profile.charts import add
from eyas.tools.profile.limits import MachineLimits
from eyas.tools.profile.measure import Profile
from eyas.tools.profile.report import COLUMNS, TEXT_COLUMNS, cells, summary

_POLICY: Final = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE: Final = """
:root { color-scheme: light dark; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.5em; margin-bottom: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.15em; margin: 1.6em 0 0; }
p { margin: .3em 0 .6em; }
svg { width: 100%; font-size: 12px; }
svg text { fill: currentColor; }
svg a:hover * { stroke: currentColor; stroke-width: 1.5; }
.grid { stroke: #8884; }
.roof { stroke: currentColor; stroke-width: 2; fill: none; }
.key { margin-right: 1.2em; white-space: nowrap; }
.swatch { display: inline-block; width: .8em; height: .8em; margin-right: .35em; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .5em; text-align: right; vertical-align: top; white-space: nowrap; }
tr { border-bottom: 1px solid #8884; }
tr:target { background: #fc04; }
.text { text-align: left; }
td:last-child { white-space: normal; overflow-wrap: anywhere; width: 40%; }
summary { cursor: pointer; }
"""


def html_page(profile: Profile, limits: MachineLimits) -> str:
    """A timeline, a roofline plot under `limits`, and the table of dispatches."""
    title = f"Profile of {profile.module}: {profile.function}"
    root = Element("html", lang="en")
    head = add(root, "head")
    add(head, "meta", charset="utf-8")
    add(head, "meta", http_equiv="Content-Security-Policy", content=_POLICY)
    add(head, "meta", name="viewport", content="width=device-width")
    add(head, "title", title)
    add(head, "style", _STYLE)

    body = add(root, "body")
    add(body, "h1", title)
    add(body, "p", summary(profile))
    colours = charts.kernel_colours(profile)
    add(body, "h2", "Timeline")
    add(body, "p", "Point at a dispatch to see its nodes. Click it to go to its row.")
    body.append(charts.timeline(profile, colours))
    legend = add(body, "p")
    for kernel, colour in [*colours.items(), ("other kernels", charts.OTHER_COLOUR)]:
        key = add(legend, "span", class_="key")
        add(key, "span", class_="swatch", style=f"background: {colour}").tail = kernel
        key.tail = " "
    add(body, "h2", "Roofline")
    add(
        body,
        "p",
        "A dot's area shows its time. Dispatches without arithmetic are left out. "
        "One whose data stays in cache can lie above the slope.",
    )
    body.append(charts.roofline(profile, limits, colours))
    add(body, "h2", "Dispatches, slowest first")
    body.append(_table(profile))
    return f"<!DOCTYPE html>\n{tostring(root, encoding='unicode', method='html')}\n"


def _table(profile: Profile) -> Element:
    table = Element("table")
    kinds = ["text" if column in TEXT_COLUMNS else "number" for column in COLUMNS]
    header = add(table, "tr")
    for column, kind in zip(COLUMNS, kinds, strict=True):
        add(header, "th", column, class_=kind)
    total_seconds = profile.dispatch_seconds
    for dispatch in sorted(profile.dispatches, key=lambda dispatch: -dispatch.seconds):
        row = add(table, "tr", id=charts.anchor(dispatch))
        for text, kind in zip(cells(dispatch, total_seconds), kinds[:-1], strict=True):
            add(row, "td", text, class_=kind)
        nodes = add(row, "td", class_="text")
        if len(dispatch.nodes) > 2:
            nodes = add(nodes, "details")
            add(nodes, "summary", f"{dispatch.nodes[0]} and {len(dispatch.nodes) - 1} more")
        for node in dispatch.nodes[len(dispatch.nodes) > 2 :]:
            add(nodes, "div", node)
    return table
