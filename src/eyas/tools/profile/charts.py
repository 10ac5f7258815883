"""The timeline and the roofline plot, as SVG."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final
from xml.etree.ElementTree import Element, SubElement

from eyas.tools.profile.limits import MachineLimits
from eyas.tools.profile.measure import DispatchTime, Profile

# Okabe and Ito's palette, which stays distinct under colour blindness.
_COLOURS: Final = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
OTHER_COLOUR: Final = "#999999"
_WIDTH: Final = 1100
_LEFT: Final = 60
_RIGHT: Final = _WIDTH - 30


def add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    """In an attribute's name, `_` stands for `-`, and is dropped from the end."""
    spelled = {
        name.rstrip("_").replace("_", "-"): f"{value:.6g}" if type(value) is float else str(value)
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, spelled)
    element.text = text
    return element


def anchor(dispatch: DispatchTime) -> str:
    return f"dispatch-{dispatch.index}"


def kernel_colours(profile: Profile) -> dict[str, str]:
    """A colour for each of the kernels that take the most time."""
    rows = sorted(profile.by_kernel(), key=lambda row: -row.seconds)
    return dict(zip((row.kernel for row in rows), _COLOURS, strict=False))


def _chart(name: str, height: int) -> Element:
    return Element("svg", {"id": name, "viewBox": f"0 0 {_WIDTH} {height}", "aria-label": name})


def _link(chart: Element, dispatch: DispatchTime, seconds: float) -> Element:
    link = add(chart, "a", href=f"#{anchor(dispatch)}")
    heading = f"#{dispatch.index} {dispatch.kernel}: {seconds * 1e3:.3f} ms"
    add(link, "title", "\n".join([heading, *dispatch.nodes]))
    return link


def timeline(profile: Profile, colours: Mapping[str, str]) -> Element:
    chart = _chart("timeline", 100)
    total_ms = 1e3 * sum(launch.seconds for launch in profile.timeline)
    if not total_ms:
        return chart
    scale = (_RIGHT - _LEFT) / total_ms
    decade = 10.0 ** math.floor(math.log10(total_ms / 10))
    step_ms = next(k * decade for k in (1, 2, 5, 10, 20) if total_ms / (k * decade) <= 10)
    for tick in range(int(total_ms / step_ms) + 1):
        x = _LEFT + tick * step_ms * scale
        add(chart, "line", x1=x, x2=x, y1=4, y2=78, class_="grid")
        add(chart, "text", f"{tick * step_ms:g} ms", x=x, y=93, text_anchor="middle")
    dispatches = {dispatch.index: dispatch for dispatch in profile.dispatches}
    for launch in profile.timeline:
        dispatch, width = dispatches[launch.dispatch], launch.seconds * 1e3 * scale
        add(
            _link(chart, dispatch, launch.seconds),
            "rect",
            x=_LEFT + launch.start_seconds * 1e3 * scale,
            y=10,
            width=max(width - 0.75, width / 2),  # The gap parts launches of one colour.
            height=60,
            fill=colours.get(dispatch.kernel, OTHER_COLOUR),
        )
    return chart


@dataclass(frozen=True)
class _LogAxis:
    """The powers of ten in `exponents`, spread from the coordinate `start` to `end`."""

    exponents: range
    start: float
    end: float

    @staticmethod
    def around(values: list[float], start: float, end: float) -> _LogAxis:
        low, high = math.log10(min(values) / 1.3), math.log10(max(values) * 1.3)
        return _LogAxis(range(math.floor(low), math.ceil(high) + 1), start, end)

    def __call__(self, value: float) -> float:
        fraction = (math.log10(value) - self.exponents[0]) / (len(self.exponents) - 1)
        return self.start + fraction * (self.end - self.start)

    @property
    def ticks(self) -> list[float]:
        return [10.0**exponent for exponent in self.exponents]


def roofline(profile: Profile, limits: MachineLimits, colours: Mapping[str, str]) -> Element:
    chart, top, bottom = _chart("roofline", 440), 12, 395
    peak, bandwidth = limits.gflops_per_second, limits.gigabytes_per_second
    ridge = peak / bandwidth
    points = [
        (dispatch, dispatch.flops / dispatch.traffic_bytes, rate)
        for dispatch in sorted(profile.dispatches, key=lambda dispatch: -dispatch.seconds)
        if dispatch.flops and dispatch.traffic_bytes and (rate := dispatch.gflops_per_second)
    ]
    x = _LogAxis.around([ridge / 4, ridge * 4, *(point[1] for point in points)], _LEFT, _RIGHT)
    least, *_, most = x.ticks
    y = _LogAxis.around([peak, least * bandwidth, *(point[2] for point in points)], bottom, top)
    for tick in x.ticks:
        add(chart, "line", x1=x(tick), x2=x(tick), y1=top, y2=bottom, class_="grid")
        add(chart, "text", f"{tick:g}", x=x(tick), y=bottom + 16, text_anchor="middle")
    for tick in y.ticks:
        add(chart, "line", x1=_LEFT, x2=_RIGHT, y1=y(tick), y2=y(tick), class_="grid")
        add(chart, "text", f"{tick:g}", x=_LEFT - 6, y=y(tick) + 4, text_anchor="end")
    add(chart, "text", "FLOP per byte", x=_WIDTH / 2, y=bottom + 36, text_anchor="middle")
    turned = f"translate(12 {(top + bottom) / 2}) rotate(-90)"
    add(chart, "text", "GFLOP/s", transform=turned, text_anchor="middle")

    corners = (least, least * bandwidth), (ridge, peak), (most, peak)
    roof = " ".join(f"{x(intensity):.1f},{y(rate):.1f}" for intensity, rate in corners)
    add(chart, "polyline", points=roof, class_="roof")
    add(chart, "text", f"f32 peak {peak:.0f} GFLOP/s", x=_RIGHT, y=y(peak) - 8, text_anchor="end")
    label = f"memory {bandwidth:.0f} GB/s"
    add(chart, "text", label, x=x(ridge / 2), y=y(peak / 2) - 10, text_anchor="end")
    for dispatch, intensity, rate in points:
        add(
            _link(chart, dispatch, dispatch.seconds),
            "circle",
            cx=x(intensity),
            cy=y(rate),
            r=max(11 * math.sqrt(dispatch.seconds / points[0][0].seconds), 2.5),
            fill=colours.get(dispatch.kernel, OTHER_COLOUR),
            fill_opacity=0.65,
        )
    return chart
