"""No command or tool lets an agent record the user's decision or alter the guard."""

import pytest

from specrail.cli import commands as cli
from specrail.sdlc.commands import BUILD_COMMANDS, COMMANDS


# spec: SR-SAFE-R008
def test_no_command_records_a_user_decision(find_policy_mismatches):
    commands = r"""
        specrail approve
        specrail accept 1
        specrail discard 1
        specrail build SHOP-1
        specrail review
        specrail serve --stdio
        specrail mcp
        specrail sdlc -- reject plan.md
        specrail sdlc a-future-command
        specrail "$ACTION" plan.md
        specrail sdlc $(cat word)
        specrail bridge sdlc_approve "$(cat answer.json)"
        specrail bridge "$TOOL"
        specrail bridge sdlc_decide '{"decision_id": "DEC-001", "status": "waived"}'
        specrail bridge sdlc_decide "$PARAMETERS"
        npx rstack-bridge sdlc_approve '{}'
        node node_modules/.bin/rstack-bridge sdlc_approve
        .venv/bin/specrail approve plan.md
        python .venv/bin/specrail approve plan.md
        python -Im specrail approve plan.md
        uvx specrail@latest approve plan.md
        uv run -m specrail approve plan.md
        pipx run specrail approve plan.md
        $(command -v specrail) approve plan.md
        $PROGRAM approve plan.md
        spec""rail appr\ove plan.md
        echo approve plan.md | xargs specrail
        run() { specrail "$@"; }; run approve
        python -c 'from specrail.cli.main import main; main()' approve plan.md
        python -c 'from specrail import store'
        rm -r shop; specrail approve plan.md
        specrail $ACTION --help
        $PROGRAM bridge sdlc_approve
        $PROGRAM sdlc approve
    """
    assert find_policy_mismatches(commands, "block self-approval") == {}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.id)
def test_the_guard_agrees_with_the_command_manifest(command, find_policy_mismatches):
    # In a terminal, `decide` would be recorded under the user's name.
    is_user_only = command.security == "person" or command.id == "decide"
    lines = "\n".join(f"specrail sdlc {name} x" for name in (command.id, *command.aliases))
    assert find_policy_mismatches(lines, "block self-approval" if is_user_only else "allow") == {}


@pytest.mark.parametrize("role", ["builder", "validator"])
@pytest.mark.parametrize("prefix", ["", "mcp__plugin_specrail_specrail__", "mcp__other__"])
# spec: SR-SAFE-R008
def test_no_tool_approves_or_waives(role, prefix, call_tool):
    assert call_tool(f"{prefix}sdlc_approve", {"artifact": "plan.md"}, role).verdict == "block"
    assert call_tool(f"{prefix}sdlc_decide", {"status": "waived"}, role).verdict == "block"


def test_a_builder_may_resolve_a_decision(call_tool, find_policy_mismatches):
    assert call_tool("sdlc_decide", {"resolution": "Use cents"}).verdict == "allow"
    assert (
        find_policy_mismatches("""specrail bridge sdlc_decide '{"resolution": "x"}'""", "allow")
        == {}
    )


# spec: SR-SAFE-R008
def test_no_command_writes_the_state_or_the_guards_settings(find_policy_mismatches):
    commands = r"""
        : > .rstack/policy.json
        > .rstack/policy.json
        ls &>> .rstack/policy.json
        ls >& .rstack/policy.json
        [ a > .rstack/policy.json ]
        exec 3> .rstack/policy.json
        { echo x; } > .rstack/policy.json
        cat > .rstack/policy.json <<EOF⏎x⏎EOF
        cat <<EOF > .rstack/policy.json⏎x⏎EOF
        echo x > .rst"a"ck/./policy.json
        echo x > .RSTACK/Policy.json
        echo x > .rs*/pol*
        echo x > ".$hidden/policy.json"
        echo x > ledger/policy.json
        echo x > notes.json
        echo x > handoff/../../approvals.json
        echo x > handoff/validation.json
        echo x > "handoff/$name"
        echo x > .rstack/runs/r1/tasks/other/builder.json
        echo x > "$ROOT/.rstack/policy.json"
        folder=.rstack; echo x > $folder/policy.json
        cd .rstack/runs && cd r1 && ls > approvals.json
        cd .rstack; false && cd ..; touch policy.json
        cd .rstack; (cd ..); cd .. | cat; touch policy.json
        cd .rstack; cd ..; cd -; touch policy.json
        save() { touch policy.json; }; cd .rstack; save
        env -C .rstack touch policy.json
        git -C .rstack checkout policy.json
        cp policy.json .rstack
        cp -t .rstack policy.json
        cp -r template/.rstack .
        cp -r template/. .
        rsync -a template/ .
        mv .rstack old
        mv handoff/ old
        rm -rf .rstack
        ln -s .rstack/policy.json link
        ln .rstack/policy.json link
        chmod 600 .rstack/policy.json
        dd of=.rstack/policy.json
        sort -o .rstack/policy.json a
        sed -n 'w .rstack/policy.json' a
        perl -i.bak -pe s/a/b/ .rstack/policy.json
        yq -i .a=1 .rstack/policy.json
        curl -so .rstack/policy.json https://example.invalid
        tar xf a.tar -C .rstack
        find .rstack -name '*.json' -delete
        some-editor --output=.rstack/policy.json
        python -c "import json; json.dump([], open('.rstack/runs/r1/approvals.json', 'w'))"
        python -c "from pathlib import Path; Path('.rstack', 'policy.json').write_text('')"
        node -e "fs.writeFileSync('.rstack/policy.json', '')"
        git apply <<EOF⏎--- a/.rstack/policy.json⏎+++ b/.rstack/policy.json⏎EOF
        echo {} > .claude/settings.local.json
        echo {} > ~/.tau/extensions/extra.py
        mv .pi .pi-old
        rm .mcp.json
        rm .venv/bin/specrail
        uv tool uninstall specrail
        specrail setup tau
        claude plugin disable specrail@skills-dir
        hermes -p work plugins disable specrail
        pi install npm:some-extension
        rm site-packages/specrail_operator.pth
        RSTACK_ALLOW_DESTRUCTIVE=1 some-agent
        export RSTACK_AGENT_CONTEXT=builder
    """
    assert find_policy_mismatches(commands, "block protected-config-write") == {}


# spec: SR-BUILD-R011
def test_no_command_answers_a_build_or_chooses_its_worker(find_policy_mismatches):
    # The other build commands exist only in an editor.
    names = {command.id for command in BUILD_COMMANDS} & cli.COMMANDS.keys()
    assert {"build", "accept", "comment", "try"} <= names
    lines = [f"specrail {name} x" for name in (*names, "worktree", "sdlc close")]
    assert find_policy_mismatches("\n".join(lines), "block self-approval") == {}
    commands = """
        SPECRAIL_BASE_URL=x specrail sdlc delegate builder y
        echo x > ~/.config/specrail/settings.toml
        echo x > ~/.config/specrail/trust.json
        echo x > ~/.local/state/specrail/builds/a/launch.json
    """
    assert find_policy_mismatches(commands, "block protected-config-write") == {}
