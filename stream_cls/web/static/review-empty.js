// Says why no document is on screen, and what to do next.

import { count, counted } from "./format.js";

// Returns the message, and the name of the remedy that a button can offer, if any.
export function whyEmpty(list, model, failure) {
  if (list.isLoading) return [failure || "Fetching documents…"];
  if (list.name === "mistakes") return ["No recent mistake. An answer appears here when its label turns out to differ."];
  const { waiting, matching } = list.counts;
  const { share } = model.settings.review;
  if (matching && list.skipped) return [`Nothing more for you. You skipped ${counted(list.skipped, "document")}.`, "skipped"];
  if (matching) return [`Other labellers hold the ${matching > 1 ? `${count(matching)} documents that wait` : "document that waits"}. What they leave comes here.`];
  if (waiting) return [`No waiting document was served as ${list.class}.`, "classes"];
  if (!share) return ["The review queue is off, because review.share is 0. Run the worker with --set review.share=0.05 to queue up to 5% of its unlabelled documents."];
  if (share === 1) return ["No document is waiting. Send documents without labels to the worker's input, and they come here."];
  return [`No document is waiting. Up to ${+(100 * share).toPrecision(3)}% of new unlabelled documents come here. For more, raise review.share.`];
}
