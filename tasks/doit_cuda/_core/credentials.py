"""The secrets that a URL can hold. Each text passes through `redact` before it is printed or stored."""

import re

# A password should have no slash, but may. Digits alone after the colon are a port.
_ACCOUNT = r"(?:[^/\s]+|[^/\s:@\[]+:(?!\d*/)[^\s@]+)@"
_URL = re.compile(rf"(?<=\w://)(?P<account>{_ACCOUNT})?(?P<place>[^\s?'\"]*)(?P<query>\?[^\s'\"\\]*[^\s'\"\\.,:;)])?")


def redact(text: str) -> str:
    """Hides the user name, the password and the query of every URL, as each may be a token."""

    def hide(url: re.Match[str]) -> str:
        return ("***@" if url["account"] else "") + url["place"] + ("?***" if url["query"] else "")

    return _URL.sub(hide, text) if "://" in text else text


def remove_credentials(url: str) -> str:
    """Returns a web address that still names the same file or repository. An ssh address needs its user name."""
    return _URL.sub(r"\g<place>", url) if url.startswith(("http://", "https://")) else url
