"""The syntax of requirement IDs."""

import re
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from specrail_analyzers.patterns import compile_lazily

# The pseudo-prefix of Kiro's requirements, which have only numbers.
NUMBERED = "#"
# The pseudo-prefix of IDs that match `specs.pattern` in the config.
CUSTOM_PREFIX = "~"
# These prefixes name no subject, so each feature usually numbers them from 1.
LOCALLY_NUMBERED_PREFIXES = frozenset(("FR-", "NFR-", "SC-", "US-", "AC-", "FR", "NFR"))

# A segment such as R010 ends an ID, so that `A-R010-R012` is a range. S3 and X509 do not.
_HYPHENATED = (
    r"(?!N?FR\d{1,4}-N?FR\d)[A-Z][A-Z0-9]{0,19}+(?:-(?!R\d\d)[A-Z][A-Z0-9]{0,19}+){0,7}"
    r"-[A-Z]{0,2}\d{1,9}+(?:-\d{1,9}+)?"
)
# With fewer digits it would be a name such as EC2, but FR1 and NFR1 are a common style.
_JOINED = r"[A-Z]{2,8}+\d{3,4}+|N?FR\d{1,2}+"
NESTING = r"(?:\.\d{1,4}+){0,12}+"
ID = rf"(?:{_HYPHENATED}|{_JOINED}){NESTING}[a-z]?(?![A-Za-z0-9])"
ID_START = r"(?<![A-Za-z0-9])(?<![A-Z0-9]-)"

# "Requirement", as Kiro writes it in each language.
NUMBERED_WORDS = {
    "Req": r"Req(?:uirements?|uisit(?:os?|i)|uerimientos?|s?\.?)",
    "Anforderung": r"Anforderung(?:en)?",
    "Exigence": r"Exigences?",
    "要件": "要件",
    "需求": "需求",
    "요구사항": "요구사항",
    "Требовани": "Требовани(?:е|я)",
    "Yêu cầu": "Yêu cầu",
}

_WHOLE_ID = compile_lazily(ID)
_PARTS = compile_lazily(r"(.*?-|[A-Z]++(?=\d+(?:[a-z.]|$)))([A-Z]{0,2})(\d[\d.a-z-]*)")
_NUMBER = compile_lazily(r"\d+[A-Z]?(?:\.\d+)?")

# Standards, bugs and tasks, which also appear in bold at the start of a list item.
_NON_REQUIREMENT_PREFIXES = frozenset(
    """
    ADR AES AGPL BSD BUG CAPEC CHK CRC CVE CWE ECMA EIP ERC ES FIPS GHSA GPL GPT HS HTTP IEC IEEE
    ISO LGPL MD NIST OWASP PEP PKCS PSR RFC RS RSA SHA TLS UTC UTF WCAG
    ISSUE TASK TODO
    """.split()
)


@cache
def get_id_pattern(custom_pattern: str | None) -> str:
    return f"(?:(?:{custom_pattern})(?![A-Za-z0-9])|{ID})" if custom_pattern else ID


def get_namespace_prefix(notation: str, namespace: str) -> str:
    """Return the pseudo-prefix of a spec that has items in `namespace` of the format `notation`."""
    return f"{notation}:{namespace}"


def is_id(text: str) -> bool:
    return bool(_WHOLE_ID.fullmatch(text))


@lru_cache(maxsize=50_000)
def split_id(identifier: str) -> tuple[str, str, str]:
    """Return (prefix, tag, number): ("SHOP-CART-", "R", "001.4") for `SHOP-CART-R001.4`."""
    if is_id(identifier) and (parts := _PARTS.fullmatch(identifier)):
        return parts[1], parts[2], parts[3]
    return NUMBERED if _NUMBER.fullmatch(identifier) else CUSTOM_PREFIX, "", identifier


def get_id_prefix(identifier: str) -> str:
    return split_id(identifier)[0]


def format_id(identifier: str) -> str:
    return f"Requirement {identifier}" if get_id_prefix(identifier) == NUMBERED else identifier


def get_prefix_stem(prefix: str) -> str:
    """Return the last segment of `prefix`, which is all that the prefilter records."""
    return prefix.rstrip("-").rpartition("-")[2]


def is_false_positive_id(identifier: str) -> bool:
    return get_id_prefix(identifier).rstrip("-") in _NON_REQUIREMENT_PREFIXES


def matches_any(identifier: str, patterns: tuple[str, ...]) -> bool:
    """Return whether `identifier` matches one of `patterns`, each a prefix or a glob of IDs."""
    return any(
        identifier.startswith(f"{pattern.rstrip('-')}-")
        or get_id_prefix(identifier) == pattern
        or fnmatchcase(identifier, pattern)
        for pattern in patterns
    )


def to_identifier_form(text: str) -> str:
    """Normalize an ID or part of a function name, so that `CART-R001` equals `cart_r001`."""
    return re.sub(r"(?<!\d)[\W_]|[\W_](?!\d)", "", text).replace("_", ".").upper()


def get_natural_sort_key(identifier: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,9})", identifier)]
