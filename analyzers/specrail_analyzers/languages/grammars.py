"""Imports the packages of tree-sitter grammars."""

import sys
from functools import cache
from types import ModuleType
lazy from importlib.util import find_spec, module_from_spec


@cache
def import_grammar(package_name: str) -> ModuleType:
    """Import `package_name`, with its own import of `importlib.resources` made lazy.

    A grammar needs that module only for its query files, which Specrail never reads. Importing it
    takes 20 times as long as importing the grammar.
    """
    spec = find_spec(package_name)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {package_name!r}", name=package_name)
    package = sys.modules[package_name] = module_from_spec(spec)
    vars(package)["__lazy_modules__"] = ["importlib.resources"]
    spec.loader.exec_module(package)
    return package
