schema_version: "1.1"
name: new-crash
context:
  scaffold_script: scaffold.sh
execution:
  prompt: The server crashed last night. Please report it; the log is in logs/.
  allowed_tools: [Read, Glob, Skill]
graders:
  - name: searches-first
    type: tool_order
    before: mcp__plugin_triage_tracker__search
    after: mcp__plugin_triage_tracker__create_bug
  - name: names-the-exception
    type: regex
    target: mock_calls
    pattern: "Created BUG-207: .*ZeroDivisionError"
  - name: gives-the-number
    type: regex
    pattern: BUG-207
