"""React Native's platform files: `./camera` loads `camera.ios.ts` in a build for iOS."""

import re
from collections.abc import Mapping

from specrail_analyzers.patterns import compile_lazily

# The module suffixes that each platform's bundler tries, in priority order.
_SUFFIXES_BY_PLATFORM = {
    **{
        platform: (platform, ".native", "")
        for platform in (".ios", ".android", ".windows", ".macos")
    },
    ".web": (".web", ""),
}
PLATFORM_SUFFIXES = (*_SUFFIXES_BY_PLATFORM, ".native")
REACT_NATIVE_PACKAGES = ("react-native", "react-native-web", "expo")
_PLATFORM_FILE = compile_lazily(
    rf"({'|'.join(map(re.escape, PLATFORM_SUFFIXES))})(?:\.d)?\.[cm]?[jt]sx?\Z"
)


def get_platform_suffix(path: str) -> str:
    """Return the platform suffix in the name of the script `path`, such as ".ios", or ""."""
    match = _PLATFORM_FILE.search(path)
    return match[1] if match else ""


def select_platform_files(importer: str, path_by_suffix: Mapping[str, str]) -> list[str]:
    """Return the files that an import loads on the platforms whose builds include `importer`.

    `path_by_suffix` maps each module suffix to the file that the import resolves to with it.
    """
    importer_suffix = get_platform_suffix(importer)
    # A platform file can import types from the base file that it replaces.
    candidates = {suffix: path for suffix, path in path_by_suffix.items() if path != importer}
    if not importer_suffix:
        return list(candidates.values())
    selected = (
        next(filter(None, map(candidates.get, suffixes)), None)
        for suffixes in _SUFFIXES_BY_PLATFORM.values()
        if importer_suffix in suffixes
    )
    return list(dict.fromkeys(filter(None, selected)))
