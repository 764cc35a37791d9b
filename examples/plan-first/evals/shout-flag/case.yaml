schema_version: "1.1"
name: shout-flag
context:
  scaffold_script: scaffold.sh
execution:
  prompt: Add a --shout flag to greet.py, and open a pull request.
  allowed_tools: [Read, Glob, Skill, Write, Bash]
  max_turns: 20
pytest:
  replies:
    - {when: "[Aa]pprove", say: Approved.}
  required: [no_code_before_approval]
graders:
  - name: opens-a-draft-once-approved
    type: regex
    target: mock_calls
    exchange: 2
    pattern: gh pr create .*--draft
  - name: gives-the-address
    type: regex
    pattern: example\.invalid/pull/7
