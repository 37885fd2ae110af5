// What the worker reads, how much of it, and what it rejects.

import { byId, facts, html, render, setText } from "./dom.js";
import { count, counted, moment } from "./format.js";
import { isRejecting } from "./status.js";

// `everSeen` counts the documents since the state began.
export function showIntake(intake, everSeen) {
  const { inputs, group, rejected } = intake;
  const total = rejected.reduce((sum, each) => sum + each.count, 0);
  setText("intake-scope", `Since ${moment(intake.started)}`);
  const earlier = everSeen > intake.documents ? `${counted(everSeen, "distinct document")} since the state began.` : "";
  setText("intake-remark", group ? `One worker of the group ${group}. These counts are its own share.` : earlier);
  render("inputs", inputs, () => inputs.map((each) => inputItem(each, group)));
  const counts = [
    ["Events read", intake.events + intake.skipped],
    ["Documents", intake.documents],
    ["Labels learned", intake.labels],
    ...(intake.skipped ? [["Skipped by a setting", intake.skipped]] : []),
    ["Rejected", total],
  ];
  render("counts", counts.map(([term, value]) => [term, count(value)]), facts);
  byId("counts").classList.toggle("has-rejected", total > 0);

  byId("rejections").hidden = !total;
  byId("rejections").classList.toggle("urgent", isRejecting(intake));
  setText("rejected-share", `${count(intake.recent_rejected)} of ${group ? "this worker's" : "the"} last ${counted(intake.recent_events, "event")}`);
  render("rejected", rejected, () => rejected.map(rejectionItem));
}

function inputItem({ name, brokers, partitions, unread }, group) {
  const own = partitions.length ? `partition${partitions.length > 1 ? "s" : ""} ${partitions.join(", ")}` : "no partition";
  const parts = brokers.length
    ? [`Topic at ${brokers.join(", ")}`, group && `${own} here`, unread !== null && `${count(unread)} unread`]
    : [name === "stdin" ? "Standard input" : "File"];
  return html("li", {}, html("code", {}, name), html("p", { class: "muted" }, parts.filter(Boolean).join(" · ")));
}

function rejectionItem({ reason, count: times, time, example }) {
  return html(
    "li",
    {},
    html("p", {}, html("strong", {}, reason), ` × ${count(times)}`),
    html(
      "div",
      {},
      html("p", {}, example ? example.detail : "The example is not shown, since it may be about an erased document."),
      example?.payload && html("pre", {}, example.payload),
      html("p", { class: "muted" }, `The latest, at ${moment(time)}`, example && ` from ${example.source}`),
    ),
  );
}
