"""The 15 stages of RStack's lifecycle. Their IDs sort in execution order."""

from typing import NamedTuple


class Stage(NamedTuple):
    """A stage's display name, and the file name of the artifact that it produces."""

    title: str
    artifact: str


STAGES = {
    "00-environment": Stage("Environment", "environment_report.json"),
    "01-transcript": Stage("Transcript", "transcript.json"),
    "02-requirements": Stage("Requirements", "requirements.json"),
    "03-documentation": Stage("Documentation", "documentation.json"),
    "04-planning": Stage("Planning", "plan.json"),
    "05-jira": Stage("Jira", "jira_tickets.json"),
    "06-architecture": Stage("Architecture", "system_design.json"),
    "07-code": Stage("Code", "code_report.json"),
    "08-testing": Stage("Testing", "test_report.json"),
    "09-deployment": Stage("Deployment", "deployment_report.json"),
    "10-summary": Stage("Summary", "summary.json"),
    "11-feedback-loop": Stage("Feedback loop", "feedback.json"),
    "12-security-threat-model": Stage("Security threat model", "threat_model.json"),
    "13-compliance-checker": Stage("Compliance checker", "compliance_report.json"),
    "14-cost-estimation": Stage("Cost estimation", "cost_estimate.json"),
}
ARCHITECTURE = "06-architecture"
CODE = "07-code"
TESTING = "08-testing"
PROJECT_STAGES = (CODE, TESTING)
"""The stages whose product is a change to the project. The others produce only their artifact."""
