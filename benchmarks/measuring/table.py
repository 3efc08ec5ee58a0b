"""From the sections' reports to one table."""

from collections.abc import Iterator, Sequence

from measuring.results import Contest, Report, Side

_HEAD = """\
# Speed

`benchmarks/speed.py` writes this page, by the [method](performance.md#the-benchmark-command) in performance.md. A ratio
above 1 means that ours is faster, and a bold one is against the fastest peer of the same precision. Memory and quality
are ours first, then the peer's.

| Feature | Input | Ours | Rate | Peer | Its rate | Ratio | Of the limit | Peak MB | Quality | Processor |
|---|---|---|--:|---|--:|--:|--:|--:|---|---|"""
_RUNS = "The processor of each section, and the rate of its best matrix product:"


def page(reports: Sequence[Report]) -> str:
    rows = (_row(report, each, *pair) for report in reports for each in report.contests for pair in pairs(each))
    return "\n".join([_HEAD, *rows, "", _RUNS, "", *map(_run, reports), ""])


def pairs(contest: Contest) -> Iterator[tuple[Side, Side, bool]]:
    """Each of our sides with the fastest peer, marked True, and then our first side with each of the other peers."""
    for is_int8 in False, True:
        ours, peers = ([side for side in sides if side.is_int8 == is_int8] for sides in (contest.ours, contest.peers))
        if ours:
            fastest, *others = sorted(peers, key=lambda side: -side.rate)
            yield from ((side, fastest, True) for side in ours)
            yield from ((ours[0], peer, False) for peer in others)


def _row(report: Report, contest: Contest, ours: Side, peer: Side, is_fastest: bool) -> str:
    def rate(side: Side, with_unit: bool) -> str:
        if contest.unit is None:
            return f"{_figure(side.seconds)} s"
        return _figure(side.rate) + f" {contest.unit}/s" * with_unit

    ratio, share = f"{ours.rate / peer.rate:.2f}", ""
    if contest.operations and not ours.is_int8:
        share = f"{contest.operations * ours.rate / report.limits[contest.limit]:.0%}"
    cells = [
        *(contest.feature, contest.input, ours.name, rate(ours, True), peer.name, rate(peer, False)),
        *(f"**{ratio}**" if is_fastest else ratio, share, f"{ours.peak_megabytes:,.0f} / {peer.peak_megabytes:,.0f}"),
        f"{ours.quality or '-'} / {peer.quality or '-'}" if ours.quality or peer.quality else "",
        ", ".join(report.machine.split(", ")[:2]),
    ]
    return f"| {' | '.join(cells)} |"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _run(report: Report) -> str:
    limits = ", ".join(f"{rate / 1e9:,.0f} GFLOP/s in {precision}" for precision, rate in report.limits.items())
    return f"- `{report.section}`: {report.machine}; {limits}. It took {report.seconds:,.0f} s on {report.date}."
