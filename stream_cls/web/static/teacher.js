// What the language model that teaches has been asked, and what that has cost.

import { byId, facts, render, setText } from "./dom.js";
import { count, moment, percent } from "./format.js";

export function showTeacher({ teacher, intake }) {
  byId("teacher").hidden = !teacher;
  if (!teacher) return;
  const share = (part, whole) => percent(whole ? part / whole : null);
  const failures = Object.entries(teacher.failures).filter(([, times]) => times);
  setText("teacher-scope", `${intake.group ? "This worker's calls since" : "Since"} ${moment(intake.started)}`);
  setText("teacher-paused", teacher.paused ? `No calls are made now: ${teacher.paused}` : "");
  setText("teacher-failures", failures.length ? `Failures: ${failures.map(([why, times]) => `${why} × ${count(times)}`).join(", ")}` : "");
  const figures = [
    ["Unlabelled documents asked about", share(teacher.calls, teacher.documents)],
    ["The model already agreed", share(teacher.agreed, teacher.replies)],
    ["Calls", count(teacher.calls)],
    ["Reused replies", count(teacher.reused)],
    ["Prompt tokens", count(teacher.prompt_tokens)],
    ["Completion tokens", count(teacher.completion_tokens)],
  ];
  render("teacher-figures", figures, facts);
}
