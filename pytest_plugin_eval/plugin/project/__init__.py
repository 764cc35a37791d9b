"""A project: a repository with `CLAUDE.md` and `.claude/`, which is tested in place of a plugin."""
