"""Decides whether an unresolved JavaScript import could be hiding the project's own code."""

from specrail_analyzers.boundaries.javascript.resolver import Resolution
from specrail_analyzers.boundaries.module_tree import MISSING_FILE_HINT, MissingModule
from specrail_analyzers.languages.file_types import get_suffix
from specrail_analyzers.patterns import compile_lazily

# Files that bundlers can import, and that import no scripts themselves.
_ASSET_SUFFIXES = frozenset(
    """
    css scss sass less styl pcss json json5 jsonc yaml yml toml xml csv txt md html htm graphql gql
    svg png jpg jpeg gif webp avif ico bmp woff woff2 ttf otf eot mp3 mp4 webm ogg wav pdf wasm node
    glsl vert frag wgsl glb gltf lottie po sql hbs pug ejs webmanifest
    """.split()
)
# Paths outside the project, installed packages, and the conventional names of generated code, such
# as `.nuxt/`, `routeTree.gen`, SvelteKit's `$types` and React Router's `+types/`.
_EXTERNAL_OR_GENERATED = compile_lazily(
    r"(?:^|/)(?:\.|node_modules/|\$types\b|\+types\b)|(?:^|[/._-])gen(?:erated)?(?:[/._-]|$)"
    r"|\.d\.[cm]?ts$"
)
# Webpack's loader syntax, and the placeholders of code templates.
_NON_LITERAL = compile_lazily(r"!|<%|\{\{|\$\{")
_SCRIPT_SUFFIX = compile_lazily(r"\.[cm]?[jt]sx?\Z")
_GENERATED_SUFFIXES = (".ts", ".tsx", ".js", ".mjs", ".json", "/index.ts", "/index.js")


def describe_missing_module(
    path: str, specifier: str, resolution: Resolution
) -> MissingModule | None:
    """Return None for an asset, a virtual module, or a file that is known to be generated."""
    missing_path = resolution.missing_path
    if missing_path is None or _NON_LITERAL.search(specifier):
        return None
    if resolution.path is None:
        # The checker gives one warning for all imports through these two aliases.
        if specifier.startswith(("@/", "~/")):
            return None
        hint = f"If it is an alias of {missing_path}, add it to `paths` in tsconfig.json."
        return MissingModule(hint)
    relative_path = _remove_common_directories(missing_path, path)
    if get_suffix(missing_path) in _ASSET_SUFFIXES or _EXTERNAL_OR_GENERATED.search(relative_path):
        return None
    if resolution.source_directory:
        hint = (
            f"Point its package's `exports` or `source` to a file in {resolution.source_directory}."
        )
        return MissingModule(hint)
    stem = _SCRIPT_SUFFIX.sub("", missing_path)
    own_paths = [missing_path] if "." in missing_path.rpartition("/")[2] else []
    expected_paths = (*own_paths, *(stem + suffix for suffix in _GENERATED_SUFFIXES if stem))
    return MissingModule(MISSING_FILE_HINT, expected_paths)


def _remove_common_directories(path: str, other_path: str) -> str:
    segments, other_segments = path.split("/"), other_path.split("/")[:-1]
    while segments[1:] and segments[:1] == other_segments[:1]:
        del segments[0], other_segments[0]
    return "/".join(segments)
