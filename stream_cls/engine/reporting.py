"""Gathers a learner's figures."""

from stream_cls.engine.candidates import ENCODER_BIT
from stream_cls.engine.label_warnings import label_warnings
from stream_cls.engine.learner import Learner
from stream_cls.engine.notices import ATYPICAL, SET_ASIDE
from stream_cls.quality.figures import Figures, ratio
from stream_cls.quality.report import ClassReport, Report
from stream_cls.quality.window import Entries


def report_of(learner: Learner) -> Report:
    entries = learner.scorecard.recent.entries()
    served, classes = learner.scorecard.served(), learner.classes
    figures = Figures(served)
    forced = {classes.id_of(rule.label): rule.label.strip() for rule in learner.settings.rules if rule.label}
    audit = Figures(learner.scorecard.audited.entries().only_served())
    due = learner.scorecard.due  # It has no losses, since a loss is taken as its label is learned.
    model = learner.served_by.model
    tallies = (each.tolist() for each in figures.tallies(learner.classes.ids))
    macro_f1, micro_f1 = figures.f1()
    scored, scored_right = learner.scorecard.recent.totals
    return Report(
        model_version=learner.version,
        window=figures.size,
        confirmed=due.confirmed if due else 0,
        accuracy={"served": figures.accuracy} | _accuracy_by_model(learner, entries),
        macro_f1=macro_f1,
        micro_f1=micro_f1,
        log_loss=Figures(entries.only_served()).log_loss if due else figures.log_loss,
        calibration_error=figures.calibration_error,
        coverage=ratio(figures.answered, figures.size),
        answered_accuracy=figures.answered_accuracy,
        abstain_below=learner.decider.abstention.bar,
        audit_labels=audit.size,
        audit_accuracy=audit.accuracy,
        scored=scored,
        scored_right=scored_right,
        models=list(learner.candidates),
        serving=learner.serving,
        classes=[
            ClassReport(name, float(model.columns.labels[c]), true, ratio(hits, said), ratio(hits, true))
            for c, (name, true, said, hits) in enumerate(zip(learner.classes.names, *tallies, strict=True))
        ],
        class_names=forced | dict(zip(classes.ids.tolist(), classes.names, strict=True)),
        entries=served,
        table_rows=model.table.vocabulary.rows - 1,
        table_capacity=model.table.capacity - 1,
        table_bytes=sum(each.model.table.bytes_used for each in learner.candidates.values()),
        drifts={"per_class": learner.class_drifts, "error_rate": learner.scorecard.watch.alarms},
        set_aside={reason: learner.notices.counts[reason] for reason in SET_ASIDE},
        atypical={kind: learner.notices.counts[kind] for kind in ATYPICAL},
        on_probation=len(learner.probation.held),
        held_back=int(model.screening.disputes.held.standing.sum()),
        warnings=label_warnings(learner, entries),
        pending_erasures=len(learner.removed.pending) + len(learner.removed.purging),
    )


def _accuracy_by_model(learner: Learner, entries: Entries) -> dict[str, float | None]:
    """Each model's accuracy just before it learned each label, over the labels since it began."""
    accuracy = {}
    for name, candidate in learner.candidates.items():
        hits = entries.hits[entries.serials > candidate.began] >> candidate.bit
        has_parts = name == "blend" and candidate.model.params.blends
        for bit, part in enumerate((name, "logistic", "naive_bayes") if has_parts else (name,)):
            accuracy[part] = ratio((hits >> bit & 1).sum(), len(hits))
    if reported := learner.reported_encoder:
        fates = entries.hits[entries.serials > reported.began] >> ENCODER_BIT
        accuracy["encoder"] = ratio((fates >> 1).sum(), (fates & 1).sum())
    return accuracy
