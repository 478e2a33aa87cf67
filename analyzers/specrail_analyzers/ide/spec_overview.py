"""Read-only views of all specs: their structure for the report, and their state at a commit."""

from typing import NamedTuple

from specrail_analyzers.analysis import Analysis
from specrail_analyzers.specs.catalog import Catalog
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.model import Spec
from specrail_analyzers.specs.report_data.code_references import CodeReference, find_code_references
from specrail_analyzers.specs.report_data.components import find_components
from specrail_analyzers.specs.report_data.diagrams import Diagram
from specrail_analyzers.specs.report_data.documents import read_documents
from specrail_analyzers.specs.report_data.relations import Relation, find_relations
from specrail_analyzers.workspace.repository import Revision


class SpecOverview(NamedTuple):
    components: dict[Spec, str]
    code_references: dict[Spec, list[CodeReference]]
    relations: list[Relation]
    diagrams: list[Diagram]


def build_spec_overview(analysis: Analysis) -> SpecOverview:
    index, files = analysis.specs.index, analysis.files
    with files.save_new_scans():
        documents = read_documents(index, files)
    return SpecOverview(
        find_components(documents, files),
        find_code_references(documents, files, index.path_classifier),
        find_relations(documents, index.catalog, files),
        [
            diagram._replace(spec=document.spec)
            for document in documents
            for diagram in document.facts.diagrams
        ],
    )


def load_catalog_at(analysis: Analysis, commit: str) -> Catalog:
    """Return the requirements that the specs of `commit` define."""
    repository = analysis.specs.repository
    revision = Revision(repository.blobs, repository.list_blobs(commit))
    index = SpecIndex(revision, analysis.config.specs)
    index.update(set(filter(index.path_classifier.is_spec, revision.paths)))
    return index.catalog
