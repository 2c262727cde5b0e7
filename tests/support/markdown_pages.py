"""Reads the pages of the docs."""

import re


def without_code(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", without_code(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
