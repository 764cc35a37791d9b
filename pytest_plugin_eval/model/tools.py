"""The names of Claude Code's built-in tools, and which of them a run may have."""

from __future__ import annotations

READ_TOOLS = ("Read", "Glob", "Grep")
WRITE_TOOLS = ("Write", "Edit", "NotebookEdit")
STARTING_TOOLS = ("Skill", "Agent", "Task")  # each starts a skill or an agent
SHELL_TOOLS = ("Bash", "PowerShell")
TASK_TOOLS = ("TaskCreate", "TaskGet", "TaskList", "TaskUpdate")
NEVER_GRANTED = ("Monitor", "EnterWorktree", "ExitWorktree")  # as in `claude plugin eval`
# Claude Code offers these only where a person can answer them.
NEED_A_USER = ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode")

# A case gets these by listing them in `allowed_tools`.
READ_ONLY_TOOLS = frozenset(
    {*READ_TOOLS, *TASK_TOOLS}
    | {"Agent", "AskUserQuestion", "NotebookRead", "Skill", "Task", "TaskOutput", "TaskStop", "TodoWrite"}
)
# Never denied, unless the user says so.
HARMLESS_TOOLS = READ_ONLY_TOOLS | {"ToolSearch", "LSP", "WaitForMcpServers"}

# Denied unless granted. The runner denies any others, of an account or a later version, as it meets them.
GUARDED_TOOLS = frozenset(
    {*WRITE_TOOLS, *SHELL_TOOLS, "Monitor", "WebFetch", "WebSearch"}
    | {"EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "Workflow", "ReportFindings"}
    | {"CronCreate", "CronDelete", "CronList", "ScheduleWakeup", "RemoteTrigger", "PushNotification"}
    | {"ListAgents", "SendMessage", "SendFile", "SendUserFile", "SendUserMessage"}
    | {"Artifact", "ArtifactCheck", "ArtifactComments", "ArtifactData"}
    | {"CodeHost", "DesignSync", "Projects", "SendToProject", "SendToProjectContext", "SwitchModel"}
    | {"GetGoal", "PauseGoal", "SetGoal", "GetTask", "Poll", "Yield", "WrapUp", "MarkChapter"}
    | {"ListConnectors", "ListPlugins", "ListSkills", "SearchMcpRegistry", "SearchPlugins", "SearchSkills"}
    | {"SuggestConnectors", "SuggestPluginInstall", "SuggestSkills", "PublishPlugin", "SavePlugin"}
    | {"ReadNotifications", "FetchInboxMessage", "ShareOnboardingGuide", "McpEvents"}
    | {"ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool"}
)
BUILT_IN_TOOLS = HARMLESS_TOOLS | GUARDED_TOOLS
