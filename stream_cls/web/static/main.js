// Polls the worker while the page is visible, and hands each card its part.

import { showAccuracy, showAccuracyCurves } from "./accuracy.js";
import { Refusal, ask } from "./api.js";
import { showCalibration } from "./calibration.js";
import { showClasses } from "./classes.js";
import { showConfusion } from "./confusion.js";
import { history } from "./curves.js";
import { setText } from "./dom.js";
import { input } from "./events.js";
import { count } from "./format.js";
import { showIntake } from "./intake.js";
import { showMix } from "./mix.js";
import { showNextStep } from "./next.js";
import { showQueue } from "./queue.js";
import { isCurrent, watch } from "./status.js";
import { showTeacher } from "./teacher.js";
import { showTraffic } from "./traffic.js";
import { showTrial } from "./trial.js";
import { showWarnings } from "./warnings.js";

const POLL_MILLISECONDS = 1000;
const FEED_TIMEOUT_MILLISECONDS = 10_000;

let model, activity;
let modelRequest = null;
let modelRefusal = null;

// The model's figures wait for the batch in hand, so the feed does not wait for them.
async function poll() {
  const query = history.query();
  const path = `page/activity?${new URLSearchParams(query)}`;
  const feed = await watch(ask(path, undefined, FEED_TIMEOUT_MILLISECONDS), modelRefusal);
  if (!feed) return;
  activity = feed;
  history.add(query, activity);
  showIntake(activity.intake, model?.counts.documents);
  showTeacher(activity);
  modelRequest ??= ask("model")
    .then(showModel, (error) => (modelRefusal = error instanceof Refusal ? error : null)) // The feed fails in the other ways too.
    .finally(() => (modelRequest = null));
}

function showModel(reply) {
  [model, modelRefusal] = [reply, null];
  Object.assign(input, {
    fields: activity.fields,
    multiLabel: model.settings.model.multi_label,
    readOnly: activity.read_only,
  });
  setText("serving", model.serving);
  setText("class-count", count(model.classes.length));
  setText("version", count(model.model_version));
  showNextStep(model, activity);
  showAccuracy(model, activity);
  showTrial(model);
  showQueue(model);
  showMix(model, activity.intake);
  showWarnings(model);
  showClasses(model);
  drawToFit();
}

function drawToFit() {
  if (!model) return;
  showConfusion(model);
  showCalibration(model);
  drawCurves();
}

// Time goes on without the worker, and its gap grows.
function drawCurves() {
  if (!model) return;
  const course = history.course(isCurrent() && activity.latest !== null);
  showTraffic(course, isCurrent() ? activity.latest : null, activity.intake);
  showAccuracyCurves(model, course);
}

addEventListener("resize", drawToFit);
history.onSpan = () => poll().then(drawCurves);
setInterval(() => document.hidden || isCurrent() || drawCurves(), POLL_MILLISECONDS);
for (;;) {
  if (!document.hidden) await poll().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
