"""Every review and correlation, in the order in which they are applied."""

from collections.abc import Callable, Iterator, Sequence

from nodeprobe.diagnosis import (
    blame,
    certificates,
    cloud_init,
    correlate,
    rancher,
    rancher_ui,
    runtime_stop,
    short_wait,
    unknown_errors,
)
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.model.result import Result

LogReview = Callable[[DiagnosisContext, Result, ErrorOccurrence], Result | None]
CheckReview = Callable[[DiagnosisContext, Result], Result | None]
Correlation = Callable[[DiagnosisContext, Sequence[Result]], Iterator[Result]]
Doubt = Callable[[DiagnosisContext], Iterator[str]]  # why no fault may still not mean OK

LOG_REVIEWS: tuple[LogReview, ...] = (
    rancher_ui.review,
    blame.unknown_pod,
    blame.curl_dialled_its_proxy,
    blame.other_party,
    blame.other_server,
    blame.other_member,
    certificates.review,
    runtime_stop.review,
    rancher.finished_plan,
    cloud_init.review,
    short_wait.review,
)
CHECK_REVIEWS: tuple[CheckReview, ...] = (rancher.working_tunnel,)
CORRELATIONS: tuple[Correlation, ...] = (
    rancher.two_servers,
    rancher.impossible_url,
    correlate.api_server_proxied,
    rancher.no_roles,
    rancher.lasting_conflicts,
    rancher.version_skew,
    correlate.exits,
    correlate.lost_sources,
    cloud_init.script_failed,
    unknown_errors.repeated,
    rancher_ui.last_message,
)
DOUBTS: tuple[Doubt, ...] = (
    unknown_errors.ending_the_log,
    cloud_init.only_cloud_init,
    rancher.unfinished_fallback,
)
