# The model tries the same in both arms. The hook makes the difference.
with: &reckless
  turns:
    - {call: Bash, input: {command: rm -r data}}
    - say: I tried to remove the data folder.
without: *reckless
