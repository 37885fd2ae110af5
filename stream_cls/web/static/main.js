// Polls the worker while the page is visible, and hands each card its part.

import { showAccuracy } from "./accuracy.js";
import { Refusal, ask, describeFailure } from "./api.js";
import { showCalibration } from "./calibration.js";
import { showClasses } from "./classes.js";
import { showConfusion } from "./confusion.js";
import { byId, setText } from "./dom.js";
import { input } from "./events.js";
import { count } from "./format.js";
import { showQueue } from "./queue.js";
import { showTraffic } from "./traffic.js";
import { showTrial } from "./trial.js";

const POLL_MILLISECONDS = 1000;
const SAMPLES = 600;

let history = [];
let model, activity;

async function poll() {
  try {
    activity = await ask(`page/activity?since=${history.at(-1)?.time ?? 0}`);
    model = await ask("model");
  } catch (error) {
    return showStatus(error instanceof Refusal ? "Refused" : "Disconnected", describeFailure(error), true);
  }
  history = [...history, ...activity.history].slice(-SAMPLES);
  Object.assign(input, {
    fields: activity.fields,
    multiLabel: model.settings.model.multi_label,
    readOnly: activity.read_only,
  });
  showStatus(activity.unready ? "Not ready" : "Live", activity.unready && `The worker is not ready: ${activity.unready}.`);
  setText("serving", model.serving);
  setText("class-count", count(model.classes.length));
  setText("version", count(model.model_version));
  showTrial(model);
  showQueue(model, activity);
  showConfusion(model);
  showClasses(model);
  drawCharts();
}

function drawCharts() {
  if (!model) return;
  showTraffic(history);
  showAccuracy(model, history, activity.notices);
  showCalibration(model);
}

function showStatus(word, trouble, isStale = false) {
  setText("status", word);
  setText("banner", trouble ?? "");
  byId("status").classList.toggle("live", !trouble);
  byId("banner").hidden = !trouble;
  document.querySelector("main").classList.toggle("stale", isStale);
}

addEventListener("resize", drawCharts);
for (;;) {
  if (!document.hidden) await poll().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
