"""Draws the README's chart from the table of ggml's times in performance.md."""

import re
from pathlib import Path

TOOLS = ("doit-cuda", "Ninja", "Ninja, nvcc --threads", "… and ccache", "… and sccache")
CHANGES = ("an edit to a kernel", "a comment in a common header", "cold")
PANEL_WIDTH, LABEL_WIDTH, ROW_HEIGHT, PIXELS_PER_SECOND = 240, 160, 22, 4


def read_seconds():
    """Returns each change's time with each tool. Only ggml's table has five times in a row."""
    page = Path(__file__).with_name("performance.md").read_text()
    rows = re.findall(r"(?m)^\| ([^|]+) \|((?: [\d.]+ s \|){5})", page)
    return {change: [float(each) for each in re.findall(r"[\d.]+", times)] for change, times in rows}


def draw():
    seconds = read_seconds()
    shapes = [f'<text x="10" y="{60 + ROW_HEIGHT * row}">{tool}</text>' for row, tool in enumerate(TOOLS)]
    for panel, change in enumerate(CHANGES):
        left = LABEL_WIDTH + PANEL_WIDTH * panel
        title = "a build from nothing" if change == "cold" else change
        shapes.append(f'<text x="{left}" y="30" font-weight="bold">{title}</text>')
        for row, time in enumerate(seconds[change]):
            top, width = 47 + ROW_HEIGHT * row, round(time * PIXELS_PER_SECOND)
            colour = "#b0b7c0" if row else "#1a7f37"
            shapes.append(f'<rect x="{left}" y="{top}" width="{width}" height="16" fill="{colour}"/>')
            shapes.append(f'<text x="{left + width + 5}" y="{top + 13}">{time} s</text>')
    size = f'width="{LABEL_WIDTH + PANEL_WIDTH * len(CHANGES)}" height="{60 + ROW_HEIGHT * len(TOOLS)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
