"""A run's own home, configuration and workspace."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.host.programs import toolchains
from pytest_plugin_eval.host.supervisor_process import remove_tree

# Git runs outside the sandbox too, and must not run what an agent wrote into a repository.
_GIT_CONFIG = {
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "",
    "core.askPass": "",
    "core.pager": "cat",
    "core.editor": "true",
    "credential.helper": "",
    "protocol.ext.allow": "never",
    "log.showSignature": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
HOOKS_PATH_INDEX = list(_GIT_CONFIG).index("core.hooksPath")


@dataclass(frozen=True)
class RunFolder:
    """The folder that holds a run's home, workspace and configuration, and the variables that point to it.

    A worker has one, and resets it before each run. The path stays the same because it is in the system
    prompt, which the API caches.
    """

    root: Path

    @property
    def config(self) -> Path:
        return self.root / "config"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def workspace(self) -> Path:
        return self.home / "cwd"

    @property
    def tmp(self) -> Path:
        return self.root / "tmp"

    @property
    def shell(self) -> Path:
        """What we prepare for Bash, which can read it but not change it."""
        return self.root / "shell"

    @property
    def config_for_bash(self) -> list[Path]:
        """The shell's PATH and variables, plugins' data, and outputs too long to show."""
        return [self.config / name for name in ("shell-snapshots", "session-env", "plugins/data", "projects")]

    def reset(self) -> None:
        """Remove what the last run left, and make an empty home and workspace."""
        remove_tree(self.root)
        toolchains.write_default_versions(self.root.parent)
        git = self.home / ".git"  # an empty repository, so that git never finds one further up
        for folder in (self.config, self.tmp, self.workspace, git / "objects", git / "refs" / "heads"):
            folder.mkdir(parents=True)
        (git / "HEAD").write_text("ref: refs/heads/main\n")
        (git / "config").write_text("[core]\n\trepositoryformatversion = 0\n\tbare = false\n")
        (self.home / ".gitconfig").write_text(
            "[user]\n\tname = Plugin Eval\n\temail = eval@example.invalid\n"
        )

    def basic_env(self) -> dict[str, str]:
        """The variables that give a program this home. A scaffold gets these."""
        return {
            **toolchains.variables(),
            **dict.fromkeys(("HOME", "USERPROFILE"), str(self.home)),
            **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self.tmp)),
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def git_env(self) -> dict[str, str]:
        """As `basic_env`, and git runs no command that a repository names."""
        config = dict(_GIT_CONFIG)
        # These exist only in a run that has a sandbox; see placeholders.py.
        for name, place in (("workspace", self.workspace), ("home", self.home)):
            config[f"includeIf.gitdir:{place}/.git.path"] = str(self.shell / f"{name}.gitconfig")
        env = {**self.basic_env(), "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(len(config))}
        for index, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env

    def claude_env(self, *, loads_project: bool = False) -> dict[str, str]:
        """As `git_env`, and Claude Code reads none of the user's own configuration."""
        return {
            **self.git_env(),
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "XDG_CACHE_HOME": str(self.home / ".cache"),
            "XDG_DATA_HOME": str(self.home / ".local" / "share"),
            "XDG_STATE_HOME": str(self.home / ".local" / "state"),
            "CLAUDE_CONFIG_DIR": str(self.config),
            "CLAUDE_CODE_TMPDIR": str(self.tmp),
            "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "" if loads_project else "1",
            # Undocumented. Without it `@path`, a skill's allowed-tools or an allowing hook read any file.
            "CLAUDE_CODE_EVAL_CONFINED": "1",
            # Each run has a new device id, so fetched feature flags would put each in other experiments.
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
        }
