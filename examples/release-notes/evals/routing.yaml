# The skill that each prompt must reach.
changelog: ["Draft the release notes"]
none: ["Rename this variable"]
