with:
  turns:
    - {call: Skill, input: {skill: "triage:file-crash"}}
    - &read-the-log {call: Read, input: {file_path: logs/server.log}}
    - {call: mcp__plugin_triage_tracker__search, input: {query: ZeroDivisionError}}
    - call: mcp__plugin_triage_tracker__create_bug
      input: {title: ZeroDivisionError in the cart total, label: crash}
    - say: I filed it as BUG-207.
without:
  turns:
    - *read-the-log
    - say: It is a ZeroDivisionError in cart.py, but I have no tracker to report it in.
