# For the prompts of routing.yaml. Those that are not listed choose no skill.
with:
  turns: [{say: Which one?}]
cases:
  changelog-draft-the-release-notes:
    with:
      turns: [{call: Skill, input: {skill: "notes:changelog"}}]
