"""What the tests of `--eval-reuse unchanged` share."""

import re

from harness import play

UNCHANGED = ("--eval-reuse", "unchanged")
ONE_ARM = (*UNCHANGED, "--eval-ablation", "none")


def skill(project, name, body, description=None):
    fields = {"name": name, "description": description or f"Helps with {name}"}
    project.markdown(f"skills/{name}/SKILL.md", fields, body)


def by_prompt(turns):
    """A model that plays the turns of the `<name>` in its first message."""

    def agent(request):
        name = re.search(r"Play <([\w-]+)>", request.opening)[1]
        return play(request, *turns[name], "hello")

    return agent


def paid_for(model):
    names = {re.search(r"Play <([\w-]+)>", request.opening)[1] for request in model.agent_requests}
    model.forget()
    return names


def reasons(outcome):
    return dict(re.findall(r"([\w-]+) runs again: (.*)", outcome.output))


def reused(outcome, name, arm="with"):
    return [bool(run.get("reusedFrom")) for run in outcome.case(name)["arms"][arm]]
