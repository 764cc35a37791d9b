"""All that imitates pytest's protocol, or leans on something private in pytest or xdist.

When a new release of either breaks this package, look here first. Each piece says why it is needed.
`tests/adapter/test_private_names.py` fails when a module elsewhere uses a private name.
"""

from pytest_plugin_eval.adapter.protocol.capture import keyboard_attached
from pytest_plugin_eval.adapter.protocol.collecting import is_ignored_by_user, is_passed_over
from pytest_plugin_eval.adapter.protocol.conftest_ignores import is_ignored_by_conftest
from pytest_plugin_eval.adapter.protocol.conftest_search import inherit_conftests
from pytest_plugin_eval.adapter.protocol.items import (
    copy_item,
    drop_fixtures,
    fixture_functions,
    fixture_module,
    fixtures_in_force,
    match_stored_id,
    reserve_argument,
)
from pytest_plugin_eval.adapter.protocol.keywords import has_keyword, keywords_select
from pytest_plugin_eval.adapter.protocol.last_failed import (
    collect_all_despite_last_failed,
    count_as_last_failed,
)
from pytest_plugin_eval.adapter.protocol.logs import filter_logs
from pytest_plugin_eval.adapter.protocol.reports import (
    leave_out_of_progress,
    log_teardown_failure,
    report_as_error,
    subject_of,
    withhold,
)
from pytest_plugin_eval.adapter.protocol.running import (
    Observed,
    leave_for,
    run_out_of_turn,
    run_unreported,
    unraised_failures,
)
from pytest_plugin_eval.adapter.protocol.workers import (
    CHANNEL,
    distribution_mode,
    load_conftest,
    open_channel,
)

__all__ = [
    "CHANNEL",
    "Observed",
    "collect_all_despite_last_failed",
    "copy_item",
    "count_as_last_failed",
    "distribution_mode",
    "drop_fixtures",
    "filter_logs",
    "fixture_functions",
    "fixture_module",
    "fixtures_in_force",
    "has_keyword",
    "inherit_conftests",
    "is_ignored_by_conftest",
    "is_ignored_by_user",
    "is_passed_over",
    "keyboard_attached",
    "keywords_select",
    "leave_for",
    "leave_out_of_progress",
    "load_conftest",
    "log_teardown_failure",
    "match_stored_id",
    "open_channel",
    "report_as_error",
    "reserve_argument",
    "run_out_of_turn",
    "run_unreported",
    "subject_of",
    "unraised_failures",
    "withhold",
]
