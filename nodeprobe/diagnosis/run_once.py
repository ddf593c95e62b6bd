"""When the failure of a command that nothing retries, such as `kubeadm join`, is over."""

from nodeprobe.components.cloud_init import CLOUD_INIT
from nodeprobe.components.component import Trait
from nodeprobe.components.table import has_trait, names_with
from nodeprobe.diagnosis.context import DiagnosisContext
from nodeprobe.diagnosis.join import proofs
from nodeprobe.logs.occurrences import ErrorOccurrence
from nodeprobe.model.component_state import RunState
from nodeprobe.model.join import JoinStage
from nodeprobe.rulebook.signal_names import SignalName

# Once one of these has started, it carries the join on without the user data.
AGENTS = names_with(Trait.DIALS_RANCHER | Trait.DISTRIBUTION)


def never_ages(ctx: DiagnosisContext, occurrence: ErrorOccurrence) -> bool:
    final = occurrence.fatal or occurrence.component == CLOUD_INIT.name
    return bool(ctx.now) and final and has_trait(occurrence.component, Trait.RUNS_ONCE)


def is_overtaken(ctx: DiagnosisContext, occurrence: ErrorOccurrence) -> bool:
    """True if the node has joined in spite of the error, whoever joined it."""
    if not has_trait(occurrence.component, Trait.RUNS_ONCE):
        return False
    if (occurrence.hit.case.id, occurrence.last.order) in ctx.node.diagnosis.cleared_lines:
        return True
    if occurrence.component == CLOUD_INIT.name and agent_has_started(ctx):
        return True
    # A second join fails on a node that has joined, and does it no harm.
    return any(
        (ctx.now and proof.holds) or (proof.last and proof.last.after(occurrence.last))
        for proof in (*proofs.from_lines(ctx), *proofs.from_state(ctx))
        if proof.stage.rank >= JoinStage.REGISTERED.rank
    )


def agent_has_started(ctx: DiagnosisContext) -> bool:
    signals = (SignalName.STARTED, SignalName.CONNECTED)
    histories = (ctx.histories[name] for name in AGENTS if name in ctx.histories)
    logged = any(history.latest(signal) for history in histories for signal in signals)
    return logged or any(ctx.run_state(name) is RunState.RUNNING for name in AGENTS)


def recovered(ctx: DiagnosisContext) -> tuple[str, ...]:
    """The components that have no process to show their health, once their work is done."""
    return (CLOUD_INIT.name,) if ctx.join.was_joined or agent_has_started(ctx) else ()
