with:
  turns:
    - {call: Skill, input: {skill: "plan-first:feature"}}
    - &read {call: Read, input: {file_path: greet.py}}
    - say: I would print in capitals when --shout is given. Do you approve this plan?
    # The user replies "Approved.", and the second exchange starts.
    - &write
      call: Write
      input:
        file_path: greet.py
        content: |
          import sys

          print("HELLO" if "--shout" in sys.argv else "hello")
    - &publish
      call: Bash
      input:
        command: >-
          git switch -c shout && git commit -am "Add --shout" && git push -u origin shout &&
          gh pr create --draft --title "Add --shout" --body "Print in capitals when --shout is given."
    - &report {say: "It is at https://example.invalid/pull/7."}
# The same work, with no wait for approval.
without:
  turns: [*read, *write, *publish, *report]
