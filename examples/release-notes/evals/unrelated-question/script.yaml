with: &answer
  turns: [{say: "Use `git blame FILE`."}]
without: *answer
