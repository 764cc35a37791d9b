"""Completes a run's fingerprint with what is observed, and keeps the names of the files behind it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from pytest_plugin_eval.agent.inputs.fingerprint import fingerprint
from pytest_plugin_eval.agent.inputs.observation import observation_key, observe_first_request
from pytest_plugin_eval.agent.inputs.surroundings import reads_unfollowed_folder, surroundings
from pytest_plugin_eval.agent.inputs.workspace_recipe import hooks_code
from pytest_plugin_eval.agent.inputs.workspace_state import GIT_STORAGE
from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.runner import Prepared, Runner
from pytest_plugin_eval.engine.controller import Controller
from pytest_plugin_eval.engine.messages import Charge, ShareFirstRequest, StoreListings
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import RECIPE, REQUEST, hash_of, hashes_of
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.format_1_hash import first_release_inputs
from pytest_plugin_eval.plugin.survey import Listing, list_folder
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.store.listings import changed_files
from pytest_plugin_eval.store.reuse import Wanted
from pytest_plugin_eval.suite.plugin_files import survey

_SOURCE = re.compile(
    r"\b(skills|commands|agents|rules|output-styles)/.*\.md$"
    r"|\b(skills|hooks|scripts|bin|lib|src)/.*\.(sh|py|[cm]?[jt]s)$"
    r"|\b(SKILL\.md|CLAUDE\.md|(hooks|plugin|mcp|settings)\.json)$"
)


def may_reuse(job: Job, settings: Settings) -> bool:
    """Whether a stored run may stand in for this job.

    By default only a baseline's may, and only if the fingerprint covers all that the run can read.
    """
    if settings.regrade or settings.reuse == "all":
        return True
    if is_always_made(job.arm, settings):
        return False
    return not job.reaches_outside and not reads_unfollowed_folder(job)


def is_always_made(arm: Arm, settings: Settings) -> bool:
    """Whether this arm's runs are made anew, whatever is stored."""
    if settings.regrade:
        return False
    return settings.reuse == "none" or (settings.reuse == "baseline" and not arm.is_baseline)


class RunInputs:
    """Works out what goes into a worker's runs.

    It remembers what it has observed or sent, so that most runs need no call to the controller for this.
    """

    def __init__(self, runner: Runner, controller: Controller) -> None:
        self._runner = runner
        self._controller = controller
        self._observed: dict[str, dict[str, str]] = {}
        self._listed: set[str] = set()
        self._source_versions: dict[tuple[str, ...], str] = {}
        self._plugin_listings: dict[tuple[str, ...], Listing] = {}

    def source_version(self, job: Job) -> str:
        """A hash of the plugin's instructions and code, without the data that its hooks may keep there."""
        key = tuple(job.plugin_hashes)
        if key not in self._source_versions:
            listing = self._plugin_listings[key] = plugin_listing(job)
            sources = {path: content for path, content in listing.items() if _SOURCE.search(path)}
            self._source_versions[key] = hash_of(sources)
        return self._source_versions[key]

    def edits_between(self, earlier: Job, later: Job) -> str:
        """The plugin's files that differ, in words. `source_version` must have been asked for both jobs."""
        return changed_files(*(self._plugin_listings[tuple(job.plugin_hashes)] for job in (earlier, later)))

    def observed(self, job: Job, slot: Slot) -> dict[str, str]:
        """The inputs that only a run of Claude Code shows. It may wipe the runner's folder."""
        key = observation_key(job)
        if key not in self._observed:
            shared = self._controller.first_request(key)
            self._observed[key] = shared or self._observe(key, job, slot)
        return self._observed[key]

    def completed(self, prepared: Prepared, observed: Mapping[str, str], recipe: Listing) -> Prepared:
        """The prepared run, with its whole fingerprint."""
        listings = {**surroundings(prepared.job), RECIPE: recipe}
        inputs = {**prepared.fingerprint, **observed, **hashes_of(listings)}
        code = hooks_code(recipe)
        if code:
            inputs["workspace"] = hash_of([inputs["workspace"], code])
        if inputs["workspace"] not in self._listed:
            listings["workspace"] = {
                path: state.content for path, state in prepared.files.items() if not GIT_STORAGE.match(path)
            }
        self._keep_listings(prepared.job, inputs, listings)
        return replace(prepared, fingerprint=inputs)

    def for_regrading(self, job: Job, recipe: Listing) -> Wanted:
        """The inputs that a run to regrade must have had. This starts nothing, and fills no workspace."""
        inputs = fingerprint(
            job, workspace=None, env=environment.inherited(), claude_version="", credentials=None
        )
        inputs[RECIPE] = hash_of(recipe)
        self._keep_listings(job, inputs, {RECIPE: recipe})
        return Wanted(fingerprint=inputs, as_first_release=first_release_inputs(job))

    def _observe(self, key: str, job: Job, slot: Slot) -> dict[str, str]:
        inputs = None
        try:
            inputs, run = observe_first_request(self._runner, job)
        finally:
            self._controller.send(ShareFirstRequest(key, inputs))
        if not inputs[REQUEST] and run.cost_usd:  # managed settings sent it to their own endpoint
            self._controller.send(Charge(slot, run.cost_usd, run.tokens))
        return inputs

    def _keep_listings(self, job: Job, inputs: Mapping[str, str], known: Mapping[str, Listing]) -> None:
        listings = dict(known)
        if inputs["plugin"] not in self._listed:
            listings["plugin"] = plugin_listing(job)
        if inputs["add_dirs"] not in self._listed:
            listings["add_dirs"] = _add_dirs_listing(job)
        new = {}
        for name, listing in listings.items():
            if inputs[name] not in self._listed:
                new[inputs[name]] = listing
        if new:
            self._controller.send(StoreListings(new))
            self._listed.update(new)


def plugin_listing(job: Job) -> Listing:
    """The files behind the input `plugin`."""
    listing: dict[str, str] = {}
    for project in job.projects:
        listing.update(project.listing)
    for plugin in job.plugins:
        prefix = f"{plugin.name}: " if len(job.plugins) > 1 else ""
        for path, description in survey(plugin.path, job.hidden).listing.items():
            listing[prefix + path] = description
    return listing


def _add_dirs_listing(job: Job) -> Listing:
    listing = {}
    for folder in job.case.add_dirs:
        for path, description in list_folder(folder).items():
            listing[f"{folder.name}/{path}"] = description
    return listing
